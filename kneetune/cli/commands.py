"""The list of commands, and their help. Each is the function `run` of the module of its name."""

import json
import math
from typing import NamedTuple

from pydantic import BaseModel

from kneetune.search.config import commands as keys
from kneetune.search.config.load import built_in_spaces
from kneetune.search.config.parse import keys_of
from kneetune.search.config.schema import Config


class Command(NamedTuple):
    operands: str  # as its usage line shows them
    purpose: str
    keys: type[BaseModel]
    uses_cache: bool = False  # if so, `kneetune clean` leaves the cache alone while it runs

    @property
    def fewest_operands(self) -> int:
        return 1 if self.operands and not self.operands.startswith("[") else 0

    @property
    def most_operands(self) -> float:
        return math.inf if "..." in self.operands else len(self.operands.split())


COMMANDS = {
    "search": Command("", "search a space, then select and export; the same command resumes", Config, True),
    "check": Command("", "validate, count and preview a data set; draft a manifest for DICOM", keys.Check, True),
    "doctor": Command("", "does this machine or cluster train correctly, and how fast?", keys.Doctor),
    "status": Command("RUN", "show a run's trials, while it runs or after", keys.NoKeys),
    "cancel": Command("RUN", "stop a running search; what it has saved stays", keys.NoKeys),
    "report": Command("RUN", "write a run's report.html, at any time", keys.Report),
    "select": Command("RUN [RUN ...]", "select again from finished runs, without training", keys.Select),
    "train": Command("EXPORT", "train an exported network or ensemble again", keys.Train, True),
    "predict": Command("EXPORT", "write an export's probabilities or masks for new exams", keys.Predict, True),
    "evaluate": Command("EXPORT", "score an export on labelled exams", keys.Evaluate, True),
    "clean": Command("[RUN]", "show and free the cache, or a run's spare checkpoints", keys.Clean),
}


def overview() -> str:
    lines = ["usage: kneetune COMMAND [key=value ...]", ""]
    for name, command in COMMANDS.items():
        call = f"{name} {command.operands}"
        lines.append(f"  {call:24}{command.purpose}")
    lines += ["", *_spaces(), "", "`kneetune COMMAND --help` lists a command's keys, with their defaults."]
    return "\n".join(lines)


def usage(name: str) -> str:
    command = COMMANDS[name]
    call = f"kneetune {name} {command.operands}".rstrip()
    lines = [f"usage: {call} [key=value ...]", "", command.purpose, ""]
    for key, default, meaning in key_rows(name):
        assignment = f"{key}={default}"
        lines.append(f"  {assignment:34}{meaning}")
    if name == "search":
        lines += ["", *_spaces()]
    return "\n".join(lines)


def key_rows(name: str) -> list[tuple[str, str, str]]:
    """Return each key of a command, with its default and its meaning."""
    rows = []
    for key, field in keys_of(COMMANDS[name].keys):
        default = "(required)" if field.is_required() else json.dumps(field.default).strip('"')
        rows.append((key, default, field.description or ""))
    return rows


def _spaces() -> list[str]:
    """List the built-in spaces, each with the first line of its file."""
    lines = ["Spaces:"]
    for name, file in built_in_spaces().items():
        question = file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        lines.append(f"  {name:16}{question}")
    return lines
