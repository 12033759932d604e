"""Writing files that people and other programs will open."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from kneetune.errors import UserError
from kneetune.files import write_text


def claim(folder: Path, marker: str, names: Sequence[str]) -> None:
    """Check that `folder` can receive `names`. They may be overwritten only where `marker` shows them to be ours."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"out: {folder} is a file, and a folder is needed")
    taken = [name for name in names if (folder / name).exists()]
    if taken and not (folder / marker).exists():
        raise UserError(f"out: {folder} already holds {taken[0]}, which this command did not write; choose another")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]], *, public: bool = False) -> None:
    write_text(path, csv_text(header, rows), public=public)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, header))
    writer.writerows(map(as_text, row) for row in rows)
    return file.getvalue()


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a user's id or task name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def write_json(path: Path, content: Any, *, public: bool = False) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n", public=public)


class _Dumper(yaml.SafeDumper):
    """YAML that every reader takes the same way: no anchors, and quotes round text that looks like a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> yaml.Node:
        quote = value[:1] in tuple("0123456789+-.") or value.lower() in ("y", "n")
        return self.represent_scalar("tag:yaml.org,2002:str", value, style="'" if quote else None)

    def items(self, values: list[Any]) -> yaml.Node:
        inline = not any(isinstance(value, dict | list) for value in values)
        return self.represent_sequence("tag:yaml.org,2002:seq", values, flow_style=inline)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)


def write_yaml(path: Path, content: Any, comment: str, *, public: bool = False) -> None:
    body = yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
    write_text(path, "".join(f"# {line}\n" for line in comment.splitlines()) + body, public=public)
