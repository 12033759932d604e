"""Asking a run's driver to stop, from any machine that sees its folder."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REQUEST = ".cancel"


def request_cancel(folder: Path) -> None:
    (folder / REQUEST).touch()


@contextmanager
def cancellable(folder: Path) -> Iterator[None]:
    """Within this, a request acts as SIGTERM does."""
    request, over = folder / REQUEST, threading.Event()
    request.unlink(missing_ok=True)

    def watch() -> None:
        while not over.wait(0.5):
            if request.exists():
                os.kill(os.getpid(), signal.SIGTERM)
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        request.unlink(missing_ok=True)
