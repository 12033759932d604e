"""`kneetune cancel`: stop a running search, from any machine that sees its folder."""

import time

from kneetune.cli import remote
from kneetune.cli.stand_in import is_stand_in
from kneetune.errors import UserError
from kneetune.report.console import duration, say
from kneetune.runs.cancel import request_cancel
from kneetune.runs.folder import RunFolder
from kneetune.search.config.commands import NoKeys

PATIENCE = 120  # seconds that the driver may take to stop


def run(options: NoKeys, path: str) -> int:
    folder = RunFolder(path)
    if is_stand_in(folder.path):
        return remote.cancel(folder.path)
    if not (folder.description and folder.busy()):  # reading the description shows that it is a run
        say(f"{folder.path} is not running.")
        return 0
    request_cancel(folder.path)
    deadline = time.monotonic() + PATIENCE
    while folder.busy():
        if time.monotonic() > deadline:
            raise UserError(f"{folder.path}: its driver has not stopped after {duration(PATIENCE)}")
        time.sleep(0.5)
    say(f"{folder.path} is cancelled. The same search command goes on from what was saved.")
    return 0
