"""Time and memory of one piece of work."""

import threading
import time

import psutil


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
