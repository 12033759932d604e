"""Exams are worked on in threads, as decoding, hashing and resizing all release the interpreter lock."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

import joblib
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

MAX_THREADS = 16


def in_order[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], title: str = "", threads: int | None = None
) -> Iterator[Result]:
    """Do what `map` does, only a few items ahead so that memory stays flat. A title gives a progress bar."""
    threads = threads or min(joblib.cpu_count(), MAX_THREADS)
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not (title and console.is_terminal))
    showing = nullcontext() if bar.disable else bar
    with ThreadPoolExecutor(threads) as pool, showing:
        task = bar.add_task(escape(title), total=len(items))
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(function, item))
            bar.advance(task)
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
