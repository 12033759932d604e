"""Errors that the user can fix. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Sequence

SHOWN = 20  # the most lines or choices that a message lists


class UserError(Exception):
    """Bad input. The message names the file or key, and the cause."""


class OnlyMasks(UserError):
    """The data has masks, and no labels for a classifier."""


class DamagedFile(UserError):
    """A file that kneetune wrote is missing, or is no longer as it was written."""

    def __init__(self, path: object, remedy: str) -> None:
        super().__init__(path, remedy)  # as arguments, so that the error can travel back from a worker
        self.path, self.remedy = path, remedy

    def __str__(self) -> str:
        return f"{self.path}: is missing or damaged; {self.remedy}"


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that points from a wrong name to the nearest valid one."""
    valid = list(choices)
    # `epochs` is nearer to `trial.epochs` than its spelling says.
    spellings = {choice.rpartition(".")[2].lower(): choice for choice in reversed(valid)}
    spellings |= {choice.lower(): choice for choice in valid}
    near = difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.5)
    hints = [f"Did you mean '{spellings[near[0]]}'?"] if near else []
    if len(valid) <= SHOWN:
        hints.append(f"Choose from: {', '.join(valid)}.")
    return " ".join(hints) or "See --help."


def listing(lines: Sequence[str], most: int = SHOWN) -> str:
    """Return an indented list, cut off where it would flood the terminal."""
    more = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in [*lines[:most], *more])


def raise_if_any(problems: Sequence[str]) -> None:
    """Raise one error that lists these problems, if there are any."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        raise UserError(f"{len(problems)} problems:{listing(problems)}")
