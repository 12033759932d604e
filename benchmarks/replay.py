"""What a choice of rungs saves and loses: the real ladder, replayed on curves that were trained to their end.

It takes public curves, and the runs given, which must have had scheduler=none.
"""

import numpy as np
import pandas as pd

from benchmarks.jobs import real_data
from benchmarks.measure import command_line
from benchmarks.worlds import climb, finished_trial
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import ranked
from kneetune.search.scheduling.ladder import Ladder

RULES = [(0.05, 3), (0.1, 3), (0.15, 3), (0.35, 3), (0.5, 2)]  # first rung, factor
DRAWS, CONFIGS = 300, 21


def replay(whole, first, factor):
    """Return the records as this rule would have left them."""
    epochs = whole[0].settings.epochs
    ladder = Ladder.build(max(1, round(first * epochs)), factor, epochs)
    return climb(whole, ladder.fair_to(whole))


def public_searches(file):
    """Yield searches drawn from a file of curves. Each one's first config is its default, which is never stopped."""
    curves = pd.read_csv(file).filter(like="acc_").dropna().to_numpy()
    records = [finished_trial(str(number), curve, "accuracy") for number, curve in enumerate(curves)]
    for seed in range(DRAWS):
        first, *others = (records[i] for i in np.random.default_rng(seed).choice(len(records), CONFIGS, replace=False))
        yield [first.model_copy(update={"default": True}), *others]


def show(name, searches):
    print(f"{name}\n  first rung, factor   epochs saved   score lost   the best config finishes")
    for first, factor in RULES:
        rows = []
        for whole in searches:
            cut = replay(whole, first, factor)
            best = ranked(whole)[0]
            saved = sum(len(record.epochs) for record in whole) / sum(len(record.epochs) for record in cut)
            finishes = any(record.key == best.key and record.status == "finished" for record in cut)
            rows.append((saved, best.best().score - ranked(cut)[0].best().score, finishes))
        saved, lost, finishes = np.mean(rows, axis=0)
        print(f"  {first:10.0%}, {factor:<6}{saved:14.2f}×{lost:13.4f}{finishes:27.0%}")


def main(runs):
    for file in sorted(real_data("learning_curves").glob("*.csv")):
        show(f"{file.stem}: {DRAWS} draws of {CONFIGS} configs", list(public_searches(file)))
    for run in runs:
        show(run, [RunFolder(run).records()])


if __name__ == "__main__":
    main(**command_line(__doc__, runs={"nargs": "*", "metavar": "RUN"}))
