"""Writing files that people and other programs will open, and never in the place of one of theirs."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from kneetune.errors import UserError
from kneetune.files import digest, file_digest, replacing, write_text

MARKS = ".kneetune"  # the file, beside a command's own, with a line for each that it has written


class OutputFolder:
    """A folder that one command writes into, which may hold the user's own files too.

    Each file that the command writes gets a mark: a digest of the command's name, the file's name and its content.
    Only a file that still fits its mark is ever replaced or deleted.
    """

    def __init__(self, path: Path, command: str) -> None:
        if path.exists() and not path.is_dir():
            raise UserError(f"out: {path} is a file, and a folder is needed")
        self.path = path
        self.command = command
        marks = path / MARKS
        self._marks = set(marks.read_text(errors="replace").split()) if marks.is_file() else set()

    def claim(self, names: Iterable[str]) -> None:
        """Check that these files can be written. A command calls this before it does any work."""
        for name in names:
            file = self.path / name
            if (file.exists() or file.is_symlink()) and not self.is_ours(name):
                raise UserError(
                    f"out: {file} exists, and is not as `kneetune {self.command}` wrote it; "
                    "it may be your own, so choose another out=, or move it away"
                )

    @contextmanager
    def writing(self, name: str, *, public: bool = False) -> Iterator[Path]:
        """Yield a draft path. What is written there is marked, and then takes the file's place."""
        with replacing(self.path / name, public=public) as draft:
            yield draft
            self.claim([name])
            self.mark(name, draft)

    def write(self, name: str, text: str, *, public: bool = False) -> None:
        with self.writing(name, public=public) as draft:
            draft.write_text(text, encoding="utf-8")

    def remove(self, name: str) -> None:
        """Delete a file that an earlier call of the command wrote. Any other file of that name stays."""
        if self.is_ours(name):
            (self.path / name).unlink()

    def mark(self, name: str, content: Path) -> None:
        """Note that the file `name` is ours whenever it equals `content`."""
        mark = self._mark_of(name, content)
        if mark not in self._marks:
            with (self.path / MARKS).open("a") as file:  # appended, so that two commands may share the folder
                file.write(f"\n{mark}")
            self._marks.add(mark)

    def is_ours(self, name: str) -> bool:
        file = self.path / name
        return file.is_file() and self._mark_of(name, file) in self._marks

    def _mark_of(self, name: str, content: Path) -> str:
        return digest(self.command, name, file_digest(content))


def first_line(path: Path) -> str:
    """Return the start of a file's first line, where our YAML files have their mark. What is no file has none."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file.readline(200).decode(errors="replace").rstrip()


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)
    return file.getvalue()


def json_text(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def yaml_text(content: Any, comment: str) -> str:
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    return heading + yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], *, public: bool = False) -> None:
    write_text(path, csv_text(header, rows), public=public)


def write_json(path: Path, content: Any, *, public: bool = False) -> None:
    write_text(path, json_text(content), public=public)


def write_yaml(path: Path, content: Any, comment: str, *, public: bool = False) -> None:
    write_text(path, yaml_text(content, comment), public=public)


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's id or task name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


class _Dumper(yaml.SafeDumper):
    """Writes YAML that every reader takes the same way: no anchors, and quotes round text that looks like a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> yaml.Node:
        ambiguous = value[:1] in tuple("0123456789+-.") or value.lower() in ("y", "n")
        return self.represent_scalar("tag:yaml.org,2002:str", value, style="'" if ambiguous else None)

    def items(self, values: list[Any]) -> yaml.Node:
        on_one_line = not any(isinstance(value, dict | list) for value in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=on_one_line)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
