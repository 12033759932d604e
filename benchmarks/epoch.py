"""One epoch, with reading, augmentation and validation: kneetune against the papers' loop. It needs no Ray.

`mrnet` is generated exams of MRNet's size, and runs on a GPU if there is one. `knee` adds kneetune's gains one by one.
Each side has a process of its own. Its time is the mean of an epoch without crops and one of crops alone, which is
what augment_p=0.5 comes to without the luck of the draw; the median of three.
"""

import json
import statistics
import time
from functools import partial
from unittest import mock

import joblib
import torch

from benchmarks import jobs
from benchmarks.baselines.plain import Training
from benchmarks.measure import apart, command_line
from kneetune.trainables import device
from kneetune.trainables.device import Device

GAINS = {  # each with what is still switched off
    "one channel, channels-last, fused Adam, uint8 cache": ["keep_freed_memory", "Convolutions", "FlatFusedSteps"],
    "+ freed memory kept": ["Convolutions", "FlatFusedSteps"],
    "+ unrolled convolutions, and Winograd's under AVX2": ["FlatFusedSteps"],
    "+ no copy of the gradients in the optimizer's step": [],
}


def seconds(epochs):
    """Run these functions three times each, and return the median of their mean time."""

    def timed(epoch):
        started = time.perf_counter()
        epoch()
        return time.perf_counter() - started

    return statistics.median(statistics.mean(map(timed, epochs)) for _ in range(3))


def plain(job):
    torch.set_num_threads(joblib.cpu_count())
    return seconds([Training(job, p).epoch for p in (0, 1)])


def kneetune(job, precision, switched_off=()):
    for name in switched_off:
        mock.patch.object(device, name).start()
    keys = [*job["keys"], f"data={job['data']}", f"trial.precision={precision}"]
    trials = [jobs.first_trial([*keys, f"vary.augment_p=[{p}]"]) for p in (0, 1)]
    return seconds([trial.step for trial in trials])


def main(name):
    job_file = getattr(jobs, name)()
    job = json.loads(job_file.read_text())
    sides = {"the papers' loop": partial(plain, job)}
    if name == "knee":
        for gain, switched_off in GAINS.items():
            sides[gain] = partial(kneetune, job, "float32", switched_off)
    else:
        sides["kneetune in float32"] = partial(kneetune, job, "float32")
    if Device.find() != Device.find("float32"):
        sides["+ mixed precision"] = partial(kneetune, job, "auto")

    print(f"An epoch of {name}: {joblib.cpu_count()} cores; {Device.find()}")
    times = []
    for side, work in sides.items():
        times.append(apart(work))
        print(f"  {side:54}{times[-1]:7.2f} s  {times[0] / times[-1]:.2f}×", flush=True)


if __name__ == "__main__":
    main(**command_line(__doc__, name={"choices": ["knee", "mrnet"]}))
