"""Optuna's estimate of how much each setting mattered in a sampled search."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import optuna

from kneetune.runs.record import Record
from kneetune.search.config.space import Space
from kneetune.search.scheduling.sampler import distributions_of, new_study

FEWEST = 5  # trials


def importances(space: Space, records: Sequence[Record]) -> dict[str, float]:
    """By setting, summing to 1. Trials are compared at an epoch that stopped ones reached too."""
    ended = [record for record in records if record.eligible and not record.live]
    located = [(record, params) for record in ended if (params := space.locate(record.settings))]
    if len(located) < FEWEST:
        return {}
    epoch, distributions = min(record.scored_epochs for record, _ in located), distributions_of(space)
    study = new_study(ended[0])
    for record, params in located:
        own = {path: distributions[path] for path in params}
        study.add_trial(optuna.trial.create_trial(value=record.best(epoch).score, params=params, distributions=own))
    paths = [path for path in distributions if len({params[path] for _, params in located if path in params}) > 1]
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        found = optuna.importance.get_param_importances(study, evaluator=evaluator, params=paths)
    by_setting: dict[str, float] = defaultdict(float)
    for path, share in found.items():
        by_setting[path.rpartition(".")[2]] += float(share)
    return dict(sorted(by_setting.items(), key=lambda item: item[1]))
