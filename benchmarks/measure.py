"""Time and memory of one piece of work, or of a whole process."""

import argparse
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

KNEETUNE = Path(sys.executable).with_name("kneetune")


def command_line(description, **operands):
    """Each operand with what argparse's `add_argument` takes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    for name, options in operands.items():
        parser.add_argument(name, **options)
    return vars(parser.parse_args())


def apart(function, *arguments):
    """Call it in a fresh process, which inherits neither this one's memory nor its allocator's settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measured(work):
    """Seconds, and the process's peak private memory in GB: mapped files are the page cache's."""
    peak, process = [0], psutil.Process()

    def watch():
        while True:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.005)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started, peak[0] / 1e9


class Ran(NamedTuple):
    seconds: float
    gigabytes: float  # the peak over the process and its children, with shared pages counted once
    lines: list[tuple[float, str]]  # of its output, each with the seconds since its start

    def when(self, start):
        return next(seconds for seconds, line in self.lines if line.startswith(start))


def whole_process(command, environment=None, code=0):
    started, peak, ended = time.perf_counter(), [0], threading.Event()
    process = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch():
        while not ended.wait(5):  # reading the page tables takes time from what is measured
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_full_info().pss for member in tree))

    threading.Thread(target=watch, daemon=True).start()
    lines = [(time.perf_counter() - started, line) for line in process.stdout]
    if process.wait() != code:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{''.join(line for _, line in lines[-30:])}")
    ended.set()
    return Ran(time.perf_counter() - started, peak[0] / 1e9, lines)
