"""The share of an epoch in which a GPU would wait for its data. It needs no GPU.

Two threads prepare exams of MRNet's size, with every one augmented, while a stand-in step sleeps for 8 ms.
"""

import statistics
import sys
import time

from benchmarks.measure import command_line
from kneetune.trainables.device import configure_process
from kneetune.trainables.settings import Settings
from kneetune.trainables.throughput import noise_exams

STEP_SECONDS = 0.008
THREADS = 2
EXAMS = 300
MOST_WAITING = 0.1


def waiting_share(exams, seed):
    stepping, started = 0, time.perf_counter()
    for _ in exams.epoch(seed, THREADS):
        step_began = time.perf_counter()
        time.sleep(STEP_SECONDS)
        stepping += time.perf_counter() - step_began
    return 1 - stepping / (time.perf_counter() - started)


def main():
    configure_process(THREADS)
    shares = []
    for slice_input in ("single", "adjacent"):
        recipe = {"augmentation": "geometric", "augment_p": 1, "slice_input": slice_input}
        exams = noise_exams(Settings(image_size=256, slices=30, batch_size=1, **recipe), EXAMS)
        shares.append(statistics.median(waiting_share(exams, seed) for seed in range(3)))
        print(f"slice_input={slice_input}: the step waits for data {shares[-1]:.1%} of the time")
    return int(max(shares) > MOST_WAITING)


if __name__ == "__main__":
    sys.exit(main(**command_line(__doc__)))
