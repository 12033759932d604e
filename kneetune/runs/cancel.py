"""A run's driver can be asked to stop from any machine that sees its folder, by a file that it watches for."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REQUEST = ".cancel"
WATCH_SECONDS = 0.5


def request_cancel(folder: Path) -> None:
    """Ask the driver that works in this folder to stop."""
    (folder / REQUEST).touch()


@contextmanager
def cancellable(folder: Path) -> Iterator[None]:
    """Make a request to cancel act on this process as SIGTERM does."""
    request = folder / REQUEST
    request.unlink(missing_ok=True)  # it was meant for an earlier driver
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(WATCH_SECONDS):
            if request.exists():
                os.kill(os.getpid(), signal.SIGTERM)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
        request.unlink(missing_ok=True)
