"""Kill a search's driver at 20 random moments, on real Ray. Each run must then end as an uninterrupted one does."""

import os
import random
import signal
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
    """Return the processes that a search of ours has left, once Ray has had half a minute to notice its end."""
    deadline = time.monotonic() + 30
    while True:
        found = []
        for process in psutil.process_iter(["environ", "status"]):
            is_ours = (process.info["environ"] or {}).get(MARK) == str(os.getpid())
            if is_ours and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(process)
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.2)


class Searches:
    """The same search, in run folders of different names. Making this runs it once without interruption."""

    def __init__(self, folder):
        self.folder = folder
        write_phantoms(folder / "data", train=60, valid=20, size=24, slices=(2, 4))
        environment = os.environ | {"KNEETUNE_CACHE": str(folder / "cache"), MARK: str(os.getpid())}
        self.options = {"env": environment, "stdout": subprocess.DEVNULL}
        started = time.monotonic()
        subprocess.run(command(*self.keys("calm")), check=True, **self.options)
        self.seconds = time.monotonic() - started
        self.expected = outcome(folder / "calm")

    def keys(self, run):
        one_at_a_time = f"resources.cpus={psutil.cpu_count()}"
        return [*arguments(self.folder / "data", self.folder / run), one_at_a_time, "cluster=none"]

    def kill_at_random(self, run, draws, most_kills):
        """Start a run again and again until it ends by itself. Return its kills, what happened, and if all is well."""
        moments = []
        left = []
        while True:
            moment = draws.uniform(0.1, 0.9) * self.seconds if len(moments) < most_kills else None
            driver = subprocess.Popen(command(*self.keys(run)), **self.options)
            try:
                code = driver.wait(moment)
                break
            except subprocess.TimeoutExpired:
                driver.kill()
                driver.wait()
                moments.append(f"{moment:.1f}")
                left += orphans()
        same = code == 0 and outcome(self.folder / run) == self.expected
        return len(moments), f"killed after {', '.join(moments) or 'no'} s; {len(left)} orphans", same and not left

    def kill_at_named_moments(self):
        """Kill one run at each of the driver's worst moments in turn. Return what happened, and if all is well."""
        keys = self.keys("named")
        moments = [moment for moment in MOMENTS if moment not in IN_A_WORKER]  # the tests have those
        codes = {subprocess.run(killed_on_ray(moment, keys), **self.options).returncode for moment in moments}
        subprocess.run(command(*keys), check=True, **self.options)
        same = codes == {-signal.SIGKILL} and outcome(self.folder / "named") == self.expected
        return f"killed {', '.join(moments)}", same and not orphans()


def main():
    checks = []
    with tempfile.TemporaryDirectory() as folder:
        searches = Searches(Path(folder))
        draws = random.Random(0)
        kills_left = KILLS
        while kills_left:
            kills, story, passed = searches.kill_at_random(f"run{len(checks)}", draws, kills_left)
            kills_left -= kills
            checks.append((story, passed))
        checks.append(searches.kill_at_named_moments())
    for story, passed in checks:
        print(f"{'ok' if passed else 'FAILED':8}{story}")
    return 0 if all(passed for _, passed in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
