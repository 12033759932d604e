"""Truncate, zero and delete every file of a finished run, its export and the cache, in turn, under each command.

Each command must then give the right result, or an error that names the file, and a good export must never be lost.
"""

import contextlib
import io
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import command_line
from kneetune.data.phantom_volumes import write_volumes
from kneetune.data.phantoms import write_phantoms
from kneetune.trainables.device import configure_process
from tests.damage import DAMAGES, EXPORT_COMMANDS, RUN_COMMANDS, Bench, files_of
from tests.support import ONE_UNET, UNET, search_without_ray

KEYS = {
    "classifier": [
        "tasks=[acl]", "planes=[axial,coronal]", "vary.augment_p=[0,0.5,1]", "trial.epochs=1", "trial.sample=slice",
    ],
    "segmenter": [*UNET, *ONE_UNET, "planes=[axial,sagittal]", "trial.epochs=1"],
}  # fmt: skip


def sweep(name, root):
    """Yield each case's fault, or None."""
    data, cache = root / "data", root / "cache"
    os.environ["KNEETUNE_CACHE"] = str(cache)
    if name == "segmenter":
        write_volumes(data, count=10, slices=6, size=16)
    else:
        write_phantoms(data, train=30, valid=10, size=16, slices=(1, 2))
    with contextlib.redirect_stdout(io.StringIO()):
        search_without_ray(data, root / "finished", *KEYS[name])
    bench = Bench(root / "finished", data, KEYS[name], root)
    for file, damage in itertools.product(files_of(root / "finished"), DAMAGES):
        commands = [*RUN_COMMANDS, *EXPORT_COMMANDS] if file.parts[0] == "export" else RUN_COMMANDS
        for command in commands:
            yield bench.fault(file, damage, command)

    intact = shutil.copytree(cache, root / "intact")
    cached = [file.relative_to(cache) for file in cache.rglob("*") if file.is_file() and file.stat().st_size]
    for file, damage, command in itertools.product(cached, DAMAGES, ["train", "evaluate"]):
        shutil.copytree(intact, cache, dirs_exist_ok=True)
        yield bench.fault(file, damage, command, root=cache)


def main(names):
    configure_process(1)
    failed = False
    for name in names or KEYS:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = list(sweep(name, Path(folder)))
        faults = [fault for fault in outcomes if fault]
        print(f"{name}: {len(outcomes)} cases, {len(faults)} faults", *faults, sep="\n  ", flush=True)
        failed = failed or bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(**command_line(__doc__, names={"nargs": "*", "metavar": "classifier|segmenter"})))
