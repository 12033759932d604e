"""Optuna's part, driven by made-up scores."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import optuna
import pytest
from scipy.special import expit

from kneetune.files import digest
from kneetune.runs.record import Record
from kneetune.search.config.space import Space, checked
from kneetune.search.planning.plan import effect_of
from kneetune.search.scheduling.journal import Journal
from kneetune.search.scheduling.sampler import Sampler
from kneetune.trainables.spec import trial_key
from tests.made_up import MadeUpRun, settings_of

LABELS = np.arange(400) % 2.0
DEFAULT = {"optimizer": "adam", "schedule": "plateau", "warmup_steps": 0}
VARY = {
    "training": {
        "adam": {"optimizer": "adam", "lr": {"low": 1e-6, "high": 1e-1, "log": True}},
        "sgd": {"optimizer": "sgd", "lr": {"low": 1e-3, "high": 1, "log": True}, "warmup_steps": {"low": 1, "high": 9}},
    }
}


def sampled(path, vary=VARY, limit=30, **options):
    def outputs(spec, epoch):  # Adam at 1e-3 is best, and the default of 1e-6 learns nothing
        quality = 2 * math.exp(-((math.log10(spec.settings.lr) + 3) ** 2)) / (1 + (spec.settings.optimizer == "sgd"))
        seed = int(digest(spec.settings.optimizer, spec.settings.lr, epoch), 16)  # whatever the other defaults are
        return expit(quality * LABELS + np.random.default_rng(seed).normal(size=400))

    made_up = MadeUpRun(path, {"acl": LABELS}, ["axial"], "lr", [1e-6], outputs, 3, (1,), vary=vary, **DEFAULT)
    (cell,) = made_up.ladders

    def record_of(point):
        settings = settings_of(**{"epochs": 3, "lr": 1e-6} | DEFAULT | point.values)
        return Record(
            key=trial_key(cell, settings), cell=cell, settings=settings, objective="auc", choices=point.choices
        )

    made_up.sampler = Sampler(Space(checked(vary)), 0, limit, record_of, effect_of, **options)
    made_up.proposers[cell] = made_up.sampler.propose
    made_up.ladders[cell] = replace(made_up.ladders[cell], growing=True)
    return made_up


@pytest.mark.parametrize("slots", [1, 8])
def test_tpe_recovers_from_a_bad_default_and_samples_settings_only_where_they_apply(tmp_path, slots):
    default, *others = sampled(tmp_path).play(slots).records.values()
    assert (default.default, default.status, len(others)) == (True, "finished", 29)
    assert max(record.best().score for record in others) > default.best().score + 0.25
    assert all((r.settings.warmup_steps > 0) == (r.settings.optimizer == "sgd") for r in others)
    assert Counter(record.status for record in others)["stopped"] >= 12
    distance = [abs(math.log10(record.settings.lr) + 3) for record in others]
    assert np.median(distance[15:]) < np.median(distance[:5])


def test_a_resumed_search_proposes_what_an_uninterrupted_one_does(tmp_path):
    expected = [(r.number, r.key, r.status) for r in sampled(tmp_path / "calm", limit=12).play().records.values()]
    for _ in range(4):
        sampled(tmp_path / "stormy", limit=12).play(legs=3)
    found = sampled(tmp_path / "stormy", limit=12).play().cells.popitem()[1]
    assert [(r.number, r.key, r.status) for r in found] == expected
    assert len(sampled(tmp_path / "stormy", limit=14).play().records) == 14


def test_no_recipe_is_tried_twice_and_a_small_space_runs_out(tmp_path):
    vary = {"lr": [1e-6, 1e-3], "schedule": ["plateau", "cosine"], "plateau_patience": [3, 5]}
    assert len(sampled(tmp_path, vary).play(slots=3).records) == 2 * (2 + 1)  # cosine has no patience


def test_trials_that_would_not_fit_the_budget_are_not_proposed(tmp_path):
    made_up = sampled(tmp_path, limit=10, fits=lambda record, room: record.settings.optimizer != "sgd")
    assert [record.settings.optimizer for record in made_up.play().records.values()] == ["adam"] * 10


def test_the_study_on_disk_has_stopped_trials_as_pruned(tmp_path):
    made_up = sampled(tmp_path, limit=10)
    for legs in (8, math.inf):  # the second start writes it anew
        journal = Journal(tmp_path, dict.fromkeys(made_up.ladders, made_up.sampler))
        dispatcher = made_up.play(legs=legs, views=[journal.update])
        dispatcher.close()
    study = optuna.load_study(study_name="acl-axial", storage=f"sqlite:///{tmp_path / 'optuna.db'}")
    states = {"finished": "COMPLETE", "stopped": "PRUNED"}
    assert {t.user_attrs["trial"]: t.state.name for t in study.trials} == {
        key: states[record.status] for key, record in dispatcher.records.items()
    }
    assert study.best_value == max(r.best().score for r in dispatcher.records.values() if r.status == "finished")
