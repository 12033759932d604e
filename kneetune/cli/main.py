"""The `kneetune` command. Arguments are checked before anything slow is imported."""

import atexit
import gc
import io
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from kneetune import cache, events
from kneetune.cli.commands import COMMANDS, overview, usage
from kneetune.errors import UserError, suggest
from kneetune.search.config.commands import Doctor
from kneetune.search.config.load import load_config
from kneetune.search.config.parse import parse_overrides, validate
from kneetune.search.execution.cluster.find import find_cluster
from kneetune.search.execution.cluster.places import Remote
from kneetune.search.execution.cluster.submission import enter_workplace

BAD_INPUT = 2
INTERRUPTED = 130
STDERR = 2  # its file descriptor
NEW_OBJECTS = 50_000  # between two searches for garbage. At Python's 2,000, those take an eighth of torch's import


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    if arguments is None:
        arguments = sys.argv[1:]
    name, *rest = arguments or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show must not end a run
    gc.set_threshold(NEW_OBJECTS)
    atexit.register(_end_quickly)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends a run as Ctrl-C does
    try:
        return _run(name, rest)
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from what was saved.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, before)


def _end_quickly() -> None:
    """Spare Python the second or more in which it searches all that torch imported for garbage.

    Triton, which torch imports, would then list its objects as leaked. This runs after the libraries' own exit
    handlers, so that list is all that is hidden.
    """
    gc.freeze()
    os.dup2(os.open(os.devnull, os.O_WRONLY), STDERR)


def _run(name: str, arguments: list[str]) -> int:
    if name in ("-h", "--help", "help"):
        print(overview())
        return 0
    if name not in COMMANDS:
        raise UserError(f"there is no command '{name}'. {suggest(name, COMMANDS)}")
    if "-h" in arguments or "--help" in arguments:
        print(usage(name))
        return 0
    if name == "search":
        return _search(arguments)
    if name == "doctor":
        return _doctor(arguments)

    command = COMMANDS[name]
    operands = [argument for argument in arguments if command.most_operands and _is_operand(argument)]
    keys = parse_overrides([argument for argument in arguments if argument not in operands])
    if not command.fewest_operands <= len(operands) <= command.most_operands:
        raise UserError(f"usage: kneetune {name} {command.operands} key=value ...; see --help")
    options = validate(command.keys, keys)
    with cache.in_use() if command.uses_cache else nullcontext():
        return import_module(f"kneetune.cli.{name}").run(options, *operands)


def _is_operand(argument: str) -> bool:
    """Tell a path from a `key=value`. A path may hold `=` too, but only after a `/`."""
    return "=" not in argument.partition("/")[0]


def _search(arguments: list[str]) -> int:
    """Run a search here, or submit it to the head of the cluster that it is meant for."""
    started = time.monotonic()
    enter_workplace()
    config, _ = load_config(arguments, inherit=False)
    cluster = find_cluster(None if events.is_job() else config.cluster)
    if isinstance(cluster, Remote):
        from kneetune.cli import remote

        return remote.search(cluster, arguments)
    config, shrunk = load_config(arguments)
    from kneetune.cli import search

    with cache.in_use():
        return search.run(config, shrunk, cluster, started)


def _doctor(arguments: list[str]) -> int:
    """Check the machines that a search with the same keys would run on."""
    enter_workplace()
    options = validate(Doctor, parse_overrides(arguments))
    cluster = find_cluster(None if events.is_job() else options.cluster)
    if isinstance(cluster, Remote):
        from kneetune.cli import remote

        return remote.doctor(cluster, arguments)
    from kneetune.cli import doctor

    return doctor.run(options, cluster)
