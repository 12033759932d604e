"""The `kneetune` command. Arguments are checked before anything slow is imported."""

import atexit
import gc
import io
import json
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from kneetune.errors import UserError, suggest
from kneetune.events import SUBMITTED
from kneetune.search.config import schema
from kneetune.search.config.load import built_in_spaces, load_config
from kneetune.search.config.parse import keys_of, parse_overrides, validate
from kneetune.search.execution.cluster.find import Remote, find_cluster
from kneetune.search.execution.cluster.submission import enter_workplace


class Command(NamedTuple):
    operands: str
    purpose: str
    keys: type[BaseModel]


COMMANDS = {
    "search": Command("", "search a space, then select and export; the same command resumes", schema.Config),
    "check": Command("", "validate, count and preview a data set; draft a manifest for DICOM", schema.Check),
    "status": Command("RUN", "show a run's trials, while it runs or after", schema.NoKeys),
    "cancel": Command("RUN", "stop a running search; what it has saved stays", schema.NoKeys),
    "report": Command("RUN", "write a run's report.html, at any time", schema.Report),
    "select": Command("RUN [RUN ...]", "select again from finished runs, without training", schema.Select),
    "train": Command("EXPORT", "train an exported network or ensemble again", schema.Train),
    "predict": Command("EXPORT", "write an export's probabilities or masks for new exams", schema.Predict),
    "evaluate": Command("EXPORT", "score an export on labelled exams", schema.Evaluate),
}


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show must not end a run
    atexit.register(gc.freeze)  # or Python ends by searching all that torch imported for garbage
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends a run as Ctrl-C does
    try:
        if name in ("-h", "--help", "help"):
            print(_overview())
        elif name not in COMMANDS:
            raise UserError(f"there is no command '{name}'. {suggest(name, COMMANDS)}")
        elif {"-h", "--help"} & set(rest):
            print(_usage(name))
        else:
            return _run(name, rest)
        return 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from what was saved.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)


def _run(name: str, arguments: list[str]) -> int:
    if name == "search":
        return _search(arguments)

    if name == "check":
        checked = validate(schema.Check, parse_overrides(arguments))
        from kneetune.cli import check

        return check.run(checked)

    # A path may hold `=` too, but only after a `/`.
    operands = [argument for argument in arguments if "=" not in argument.partition("/")[0]]
    keys = parse_overrides([argument for argument in arguments if argument not in operands])
    if not operands or (len(operands) > 1 and name != "select"):
        raise UserError(f"usage: kneetune {name} {COMMANDS[name].operands} key=value ...; see --help")
    options = validate(COMMANDS[name].keys, keys)
    match options:
        case schema.NoKeys():
            from kneetune.cli import status

            return (status.status if name == "status" else status.cancel)(operands[0])
        case schema.Report():
            from kneetune.cli import report

            return report.run(operands[0], options)
        case schema.Select():
            from kneetune.cli import select

            return select.run(operands, options)
        case schema.Train():
            from kneetune.cli import train

            return train.run(operands[0], options)
        case schema.Predict():
            from kneetune.cli import predict

            return predict.predict(operands[0], options)
        case schema.Evaluate():
            from kneetune.cli import predict

            return predict.evaluate(operands[0], options)
    raise AssertionError(name)


def _search(arguments: list[str]) -> int:
    started = time.monotonic()
    enter_workplace()
    chosen = load_config(arguments, inherit=False)[0].cluster
    cluster = find_cluster(None if SUBMITTED in os.environ else chosen)
    if isinstance(cluster, Remote):
        from kneetune.cli import remote

        return remote.search(cluster, arguments)
    config, shrunk = load_config(arguments)
    from kneetune.cli import search

    return search.run(config, shrunk, cluster, started)


def _overview() -> str:
    commands = [f"  {f'{name} {command.operands}':24}{command.purpose}" for name, command in COMMANDS.items()]
    return "\n".join(
        [
            "usage: kneetune COMMAND [key=value ...]\n",
            *commands,
            _spaces(),
            "\n`kneetune COMMAND --help` lists a command's keys, with their defaults.",
        ]
    )


def key_rows(name: str) -> list[tuple[str, str, str]]:
    """Each key of a command, with its default and its meaning."""
    return [
        (key, "(required)" if field.is_required() else json.dumps(field.default).strip('"'), field.description or "")
        for key, field in keys_of(COMMANDS[name].keys)
    ]


def _usage(name: str) -> str:
    command = COMMANDS[name]
    lines = [f"usage: kneetune {name} {command.operands}".rstrip() + f" [key=value ...]\n\n{command.purpose}\n"]
    lines += [f"  {f'{key}={default}':34}{meaning}" for key, default, meaning in key_rows(name)]
    return "\n".join(lines) + f"\n{_spaces()}" * (name == "search")


def _spaces() -> str:
    """Each with the first line of its file."""
    firsts = {name: file.read_text(encoding="utf-8").partition("\n")[0] for name, file in built_in_spaces().items()}
    return "\nSpaces:" + "".join(f"\n  {name:16}{line.lstrip('# ')}" for name, line in firsts.items())
