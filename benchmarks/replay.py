"""What a choice of rungs saves and loses: the real ladder, replayed on curves that were trained to their end.

It takes public curves, and the runs given, which must have had scheduler=none.
"""

import numpy as np
import pandas as pd

from benchmarks.jobs import real_data
from benchmarks.measure import command_line
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import Record, ranked
from kneetune.search.scheduling.ladder import Ladder
from kneetune.trainables.cell import Cell
from kneetune.trainables.results import Epoch
from kneetune.trainables.settings import Settings

RULES = [(0.05, 3), (0.1, 3), (0.15, 3), (0.35, 3), (0.5, 2)]  # first rung, factor
DRAWS, CONFIGS = 300, 21


def replay(whole, first, factor):
    """Return the records as this rule would have left them."""
    epochs = whole[0].settings.epochs
    ladder = Ladder.build(max(1, round(first * epochs)), factor, epochs)
    records = [record.model_copy(update={"status": "paused", "epochs": []}) for record in whole]
    while verdicts := ladder.verdicts(records):
        for record, full in zip(records, whole, strict=True):
            if verdicts.get(record.key) == "go":
                end = min(rung for rung in (*ladder.rungs, epochs) if rung > len(record.epochs))
                record.epochs = full.epochs[:end]
                record.status = "finished" if end == epochs else "paused"
            elif verdicts.get(record.key) == "stop":
                record.status = "stopped"
    return records


def public_searches(file):
    """Yield searches drawn from a file of curves. Each one's first config is its default, which is never stopped."""
    curves = pd.read_csv(file).filter(like="acc_").dropna().to_numpy()
    cell = Cell(tasks=("a",), planes=("a",), family="classification")
    settings = Settings(epochs=curves.shape[1])
    unused = dict.fromkeys(["train_loss", "tuning_loss", "lr", "seconds"], 1.0)
    records = []
    for number, curve in enumerate(curves):
        epochs = [Epoch(epoch=epoch, score=score, **unused) for epoch, score in enumerate(curve, 1)]
        records.append(Record(key=str(number), cell=cell, settings=settings, objective="accuracy", epochs=epochs))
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
