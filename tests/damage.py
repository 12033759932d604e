"""Damage one file of a run at a time, and see that each command gives the right result or names that file."""

import contextlib
import io
import re
import shutil

from kneetune.cli.main import main
from kneetune.errors import UserError
from tests.support import search_without_ray

DAMAGES = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "deleted": lambda file: file.unlink(),
}
RUN_COMMANDS = ["status", "report", "select", "clean", "search"]
EXPORT_COMMANDS = ["predict", "evaluate", "train"]


def files_of(folder):
    return sorted(file.relative_to(folder) for file in folder.rglob("[!.]*") if file.is_file())


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_of(folder)}


class Bench:
    """A finished run, the keys of its search, and what each command gives while nothing is damaged."""

    def __init__(self, run, data, keys, scratch):
        self.original, self.data, self.keys = run, data, keys
        self.run, self.out = scratch / "run", scratch / "out"
        self.expected = {}

    def fault(self, name, damage, command, root=None):
        """Return what went wrong when this command met this damage, or None. `root` holds the file, if not the run."""
        if command not in self.expected:
            self._reset()
            code, message, self.expected[command] = self._call(command)
            assert code == 0, message
        self._reset()
        export = contents(self.run / "export")
        file = (root or self.run) / name
        DAMAGES[damage](file)
        code, message, result = self._call(command)

        case = f"{command} with {name} {damage}"
        said_to_be_missing = command == "status" and f"with no {file.name}" in message
        if code == 0 and result != self.expected[command] and not said_to_be_missing:
            return f"{case}: another result"
        if code != 0 and file.name not in message:
            return f"{case}: exit {code} without naming it: {message[-300:]}"
        if code != 0 and name.parts[0] != "export" and contents(self.run / "export") != export:
            return f"{case}: the export was changed"
        return None

    def _reset(self):
        for folder in (self.run, self.out):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.original, self.run)

    def _call(self, command):
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            code = self._search() if command == "search" else main([command, str(self.run), *self._keys(command)])
        return code, printed.getvalue(), self._result(command, printed.getvalue()) if code == 0 else None

    def _search(self):
        try:
            summary = search_without_ray(self.data, self.run, *self.keys)
        except UserError as error:
            print(error)
            return 2
        return int("failed" in summary["search"]["trials"])

    def _keys(self, command):
        keys = [f"data={self.data}", f"out={self.out}"] if command in EXPORT_COMMANDS else []
        return [*keys, "resources.gpus=0"] if command == "train" else keys

    def _result(self, command, printed):
        if command == "status":
            return re.sub(r" Last written .*? ago\.", "", printed)
        if command == "clean":
            return [name for name in files_of(self.run) if name.suffix == ".safetensors" and name.parts[0] == "trials"]
        if command == "report":
            return (self.run / "report.html").read_bytes()
        if command in ("predict", "evaluate"):
            return contents(self.out)
        folder = self.out if command == "train" else self.run
        return (folder / "summary.json").read_bytes(), contents(folder / "export")
