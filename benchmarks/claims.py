"""Do the claims about configs hold? Simulated searches, run through the real ladder, fit and verdict.

The `knee` worlds have the curves and the noise that four seeds of the `knee` job gave at five values of `augment_p`.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import yaml
from threadpoolctl import threadpool_limits

from benchmarks.worlds import World, finished_trial
from kneetune.runs.record import ranked
from kneetune.search.config.load import built_in_spaces
from kneetune.search.config.space import Space, checked
from kneetune.search.planning.plan import DEFAULT_SAMPLED, effect_of
from kneetune.search.scheduling.sampler import Sampler
from kneetune.search.selection.claims.importance import importances

KNEE = World(
    rows=[
        [0.729, 0.719, 0.664, 0.631, 0.577],
        [0.752, 0.772, 0.758, 0.709, 0.648],
        [0.752, 0.780, 0.787, 0.777, 0.692],
    ],
    noise=[0.018, 0.003, 0.008, 0.043, 0.032],
    held_out=[0.681, 0.749, 0.754, 0.738, 0.632],
    default=0.5,
)
FLAT = replace(KNEE, rows=[[0.66] * 2, [0.73] * 2, [0.78] * 2], held_out=None)
EVEN_NOISE = [0.023] * 2
NOTHING_MATTERS = {
    "nothing matters": FLAT,
    "the same, default at 1": replace(FLAT, default=1.0),
    "the same, even noise": replace(FLAT, noise=EVEN_NOISE),
    "only the pace differs": replace(FLAT, rows=[KNEE.rows[0], [0.75, 0.70], [0.78] * 2], noise=EVEN_NOISE),
    "a tenth of trainings fail": replace(FLAT, noise=EVEN_NOISE, failures=0.1),
    "the tuning patients mislead": replace(FLAT, noise=EVEN_NOISE, sample=0.02),
}
SOMETHING_MATTERS = {
    "knee": KNEE,
    "knee, default at 1": replace(KNEE, default=1.0),
    "knee, even noise": replace(KNEE, noise=EVEN_NOISE),
    "the slowest ends best": World([[0.72, 0.6], [0.74, 0.74], [0.745, 0.86]], EVEN_NOISE, default=0.0),
}
# Scouts are likeliest to miss a gain that is hardly larger than the noise.
SMALL_GAIN = World([[0.70, 0.62], [0.74, 0.74], [0.75, 0.80]], EVEN_NOISE, default=0.0)
MOST_FALSE = 0.05  # of the searches, where nothing matters
FEWEST_FOUND = 0.8  # of the searches whose default is the worst value
LEAST_COVERED = 0.9  # of the values
STUDIES = 100
BACKBONE_EFFECTS = [0, 0.02, 0.04]
TRIAL_NOISE = 0.015


def search(world, seed, scouting=True):
    """Return whether the verdict is `better`, the band's cover, our loss and plain ASHA's, and the epochs."""
    records = world.search(seed, scouting=scouting)
    found = world.recommendation(records)
    at = [found.curve.values.index(value) for value in world.values]
    covered = (np.take(found.curve.low, at) <= world.truth) & (world.truth <= np.take(found.curve.high, at))
    luckiest = ranked(world.search(seed, covering=False))[0]
    values = found.settings[world.setting], getattr(luckiest.settings, world.setting)
    epochs = sum(record.scored_epochs for record in records)
    return found.verdict == "better", covered.mean(), *map(world.loss, values), epochs


def simulate(pool, searches, world, scouting=True):
    """Return the means of what `search` returns, and the row that shows them."""
    _ = world.truth  # once, before the world is sent to the workers
    means = np.mean(list(pool.map(partial(search, world, scouting=scouting), range(searches), chunksize=25)), axis=0)
    return means, "{:10.1%}{:13.1%}{:8.4f}{:24.4f}{:8.0f}".format(*means)


def check_verdicts(pool, searches):
    print(
        f"{searches} searches a row{'better':>22}{'band covers':>13}{'loss':>8}{'loss of the best trial':>24}  epochs"
    )
    for name, world in (NOTHING_MATTERS | SOMETHING_MATTERS).items():
        (better, covered, loss, plain_loss, _), figures = simulate(pool, searches, world)
        good = covered >= LEAST_COVERED
        if name in NOTHING_MATTERS:
            good &= better <= MOST_FALSE
        else:
            good &= loss < plain_loss and (world.default == KNEE.default or better >= FEWEST_FOUND)
        print(f"{name:30}{figures}  {'ok' if good else 'FAILED'}", flush=True)
        yield good


def show_what_scouts_cost(pool, searches):
    for name, scouting in (("a small gain", True), ("the same, without scouts", False)):
        print(f"{name:30}{simulate(pool, searches, SMALL_GAIN, scouting)[1]}", flush=True)


def study(seed, trials=DEFAULT_SAMPLED):
    """Sample `space=joint` by TPE where only the backbone matters. Return its importances, and those of a shuffle."""
    vary = yaml.safe_load(built_in_spaces()["joint"].read_text())["vary"]
    space = Space(checked(vary | {"backbone": vary["backbone"][: len(BACKBONE_EFFECTS)]}))
    effects = dict(zip(space.tree["backbone"], BACKBONE_EFFECTS, strict=True))
    random = np.random.default_rng(seed)

    def trained(point):
        score = 0.8 + effects[point.values["backbone"]] + random.normal(0, TRIAL_NOISE)
        return finished_trial(str(random.integers(10**9)), [score], **point.values)

    sampler = Sampler(space, seed, trials, trained, effect_of)
    records = [trained(space.sample(lambda _, values: values[0] if isinstance(values, list) else values.low))]
    while proposed := sampler.propose(records, np.inf):
        records += proposed
    donors = (records[index] for index in random.permutation(len(records)))
    shuffled = [
        record.model_copy(update={"epochs": donor.epochs}) for record, donor in zip(records, donors, strict=True)
    ]
    return importances(space, records), importances(space, shuffled)


def check_importances(pool):
    real, shuffled = zip(*pool.map(study, range(STUDIES)), strict=True)
    charts = [found.shares for found in real if found]
    false_charts = sum(found is not None for found in shuffled)
    first = sum(max(shares, key=shares.get) == "backbone" for shares in charts)
    for claim, good in (
        (f"shuffled scores give a chart in {false_charts} of {STUDIES} studies", false_charts <= MOST_FALSE * STUDIES),
        (f"the backbone is first in {first} of the {len(charts)} charts shown", first >= 0.9 * len(charts) > 0),
    ):
        print(f"{claim}  {'ok' if good else 'FAILED'}")
        yield good


def main(searches=500):
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        verdicts = list(check_verdicts(pool, searches))
        show_what_scouts_cost(pool, searches)
        return int(not all([*verdicts, *check_importances(pool)]))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
