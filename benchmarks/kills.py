"""Kill a search's driver at 20 random moments, on real Ray. Each run must then end as an uninterrupted one does."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from kneetune.data.phantoms import write_phantoms
from tests.kills import IN_A_WORKER, MOMENTS, arguments, killed_on_ray, outcome
from tests.support import command

KILLS = 20
MARK = "KNEETUNE_KILL_TEST"


def orphans():
    """The processes that a search of ours has left, once Ray has had half a minute to notice its end."""
    deadline = time.monotonic() + 30
    while True:
        found = [
            p
            for p in psutil.process_iter(["environ", "status"])
            if (p.info["environ"] or {}).get(MARK) == str(os.getpid())
        ]
        found = [process for process in found if process.info["status"] != psutil.STATUS_ZOMBIE]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.2)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, draws = Path(name), random.Random(0)
        write_phantoms(folder / "data", train=60, valid=20, size=24, slices=(2, 4))
        environment = os.environ | {"KNEETUNE_CACHE": str(folder / "cache"), MARK: str(os.getpid())}
        options = {"env": environment, "stdout": subprocess.DEVNULL}

        def keys(run):
            return [*arguments(folder / "data", folder / run), f"resources.cpus={psutil.cpu_count()}", "cluster=none"]

        started = time.monotonic()
        subprocess.run(command(*keys("calm")), check=True, **options)
        seconds, expected, kills, checks = time.monotonic() - started, outcome(folder / "calm"), 0, []
        while kills < KILLS:
            run, moments, left = f"run{len(checks)}", [], []
            while True:
                driver = subprocess.Popen(command(*keys(run)), **options)
                try:
                    code = driver.wait(moment := draws.uniform(0.1, 0.9) * seconds if kills < KILLS else None)
                    break
                except subprocess.TimeoutExpired:
                    driver.kill()
                    driver.wait()
                    kills, moments, left = kills + 1, [*moments, f"{moment:.1f}"], left + orphans()
            same = code == 0 and outcome(folder / run) == expected
            checks.append((f"killed after {', '.join(moments) or 'no'} s; {len(left)} orphans", same and not left))
        named = [moment for moment in MOMENTS if moment not in IN_A_WORKER]  # the tests have those
        codes = [subprocess.run(killed_on_ray(moment, keys("named")), **options).returncode for moment in named]
        subprocess.run(command(*keys("named")), check=True, **options)
        same = codes == [-9] * len(named) and outcome(folder / "named") == expected
        checks.append((f"killed {', '.join(named)}", same and not orphans()))
    for check, passed in checks:
        print(f"{'ok' if passed else 'FAILED':8}{check}")
    return int(not all(passed for _, passed in checks))


if __name__ == "__main__":
    sys.exit(main())
