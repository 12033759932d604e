"""Optuna's estimate of how much each setting mattered in a sampled search."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

import optuna

from kneetune.runs.record import Record
from kneetune.search.config.space import Space
from kneetune.search.scheduling.sampler import distributions_of, new_study

FEWEST_TRIALS = 5
GOOD_SHARE = 0.3  # a setting matters as far as its values differ between this best share of the trials and all


def importances(space: Space, records: Sequence[Record]) -> dict[str, float]:
    """Return each setting's importance, the least first. They sum to 1; with too few trials there are none."""
    study = _study_at_equal_length(space, records)
    if study is None:
        return {}
    values = defaultdict(set)
    for trial in study.trials:
        for path, value in trial.params.items():
            values[path].add(value)
    varying = [path for path in distributions_of(space) if len(values[path]) > 1]
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
        by_path = optuna.importance.get_param_importances(study, evaluator=evaluator, params=varying)

    by_setting: dict[str, float] = defaultdict(float)
    for path, share in by_path.items():  # a setting has a path under each option that varies it
        by_setting[path.rpartition(".")[2]] += float(share)
    return dict(sorted(by_setting.items(), key=lambda item: item[1]))


def _study_at_equal_length(space: Space, records: Sequence[Record]) -> optuna.Study | None:
    """Make a study of the ended trials that lie in the space, scored at an epoch that the stopped ones reached too."""
    located = []
    for record in records:
        params = space.locate(record.settings)
        if params and record.eligible and not record.live:
            located.append((record, params))
    if len(located) < FEWEST_TRIALS:
        return None
    epoch = min(record.scored_epochs for record, _ in located)
    distributions = distributions_of(space)
    study = new_study(records[0])
    for record, params in located:
        own = {path: distributions[path] for path in params}
        study.add_trial(optuna.trial.create_trial(value=record.best(epoch).score, params=params, distributions=own))
    return study
