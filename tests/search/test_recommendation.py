"""The recommendation in a whole search: fair promotion, reruns, and the commands that use it."""

import numpy as np
import yaml
from scipy.special import expit

from benchmarks.claims import KNEE
from benchmarks.worlds import GRID as VALUES
from kneetune.cli.main import main
from kneetune.runs.folder import RunFolder
from kneetune.search.scheduling.reruns import Reruns
from tests.made_up import MadeUpRun, noise
from tests.support import ONE_TRIAL, plan_for, recommendation_of, search_without_ray, trials_of

LABELS = np.arange(400) % 2.0
ONE_CELL = ONE_TRIAL[:2]
CHOICE = [*ONE_CELL, "trial.augment_p=0", "vary.pooling=[logit_max,feature_max]", "trial.epochs=2", "scheduler=none"]


def slow_starters(path):
    """The higher the value, the later it learns, and the better it ends."""

    def outputs(spec, epoch):
        value = spec.settings.augment_p
        return expit((0.5 + 2 * value) * min(1, epoch / 9) ** (1.5 * value) * LABELS + noise(spec, epoch, len(LABELS)))

    made_up = MadeUpRun(path, {"acl": LABELS}, ["axial"], "augment_p", VALUES, outputs, 9, (1, 3))
    made_up.ladders = {cell: ladder.fair_to(made_up.trials) for cell, ladder in made_up.ladders.items()}
    return made_up


def test_the_trials_that_go_on_cover_the_range_within_the_same_epochs():
    for seed in range(5):
        records = KNEE.search(seed)
        going = sorted(record.settings.augment_p for record in records if record.scored_epochs > 3)
        assert going[0] == 0 and going[-1] == 1 and np.diff(going).max() < 0.36
        assert sum(record.scored_epochs for record in records) <= 155


def test_promotion_depends_neither_on_the_order_of_arrival_nor_on_crashes(tmp_path):
    def lengths(dispatcher):
        return {record.settings.augment_p: record.scored_epochs for record in dispatcher.records.values()}

    expected = lengths(slow_starters(tmp_path / "calm").play())
    for seed in range(3):
        slow_starters(tmp_path / "stormy").play(slots=5, seed=seed, legs=9)
    assert lengths(slow_starters(tmp_path / "stormy").play(slots=3)) == expected


def test_a_slow_starter_that_ends_best_is_recommended(tmp_path):
    assert main(["select", str(slow_starters(tmp_path).finish())]) == 0
    found = recommendation_of(tmp_path)
    assert found["verdict"] == "better" and found["settings"]["augment_p"] > 0.5
    assert (
        yaml.safe_load((tmp_path / "export/acl-axial.yaml").read_text())["recommendation"].items()
        >= {key: found[key] for key in ("settings", "verdict", "as_good")}.items()
    )


def test_a_grid_starts_from_coarse_to_fine(phantoms):
    (part,) = plan_for(phantoms, *ONE_CELL, "trial.epochs=20", "budget=1h").cells.values()
    order = [record.settings.augment_p for record in part.trials]
    assert order[0] == 0.5 and set(order[1:3]) == {0, 1} and sorted(order) == VALUES
    assert np.diff(sorted(order[:8])).max() < 0.26


def test_reruns_repeat_the_leaders_and_the_default_if_they_fit_and_a_restart_adds_none(tmp_path):
    def reruns(**options):
        records = slow_starters(tmp_path).play(slots=2, **options).records.values()
        return sorted(
            (record.settings.augment_p, record.settings.rerun, record.status) for record in records if record.is_rerun
        )

    assert Reruns(2, must_fit=True).propose(list(slow_starters(tmp_path).play().records.values()), room=5) == []
    found = reruns(repetitions=[Reruns(2, must_fit=False).propose])
    assert len(found) == 6 and found[:2] == [(0, 1, "finished"), (0, 2, "finished")]
    assert reruns(repetitions=[Reruns(2, must_fit=False).propose]) == found


def test_an_unknown_verdict_comes_with_the_keys_that_settle_it(phantoms, tmp_path, capsys):
    search_without_ray(phantoms, tmp_path, *CHOICE)
    found = recommendation_of(tmp_path)
    assert (found["verdict"], found["settings"]) == ("unknown", {"pooling": "logit_max"})
    assert f"scheduler=none {found['settle']}" in " ".join(capsys.readouterr().out.split())

    search_without_ray(phantoms, tmp_path, *CHOICE, *found["settle"].split())
    assert recommendation_of(tmp_path)["verdict"] in ("tie", "better")
    assert sorted(trials_of(tmp_path)["rerun"]) == [0, 0, 1, 1, 2, 2]
    losses = [record.epochs[0].train_loss for record in RunFolder(tmp_path).records()]
    assert len(set(losses)) == 6


def test_train_and_base_take_the_recommendation_and_not_the_luckiest_trial(phantoms, tmp_path):
    keys = [*ONE_CELL, "trial.augment_p=0", "vary.lr=[1e-7,0.003]", "trial.lr=1e-7", "scheduler=none"]
    search_without_ray(phantoms, tmp_path / "run", *keys)
    member = tmp_path / "run/export/acl-axial.yaml"
    assert yaml.safe_load(member.read_text())["trial"]["lr"] == 0.003
    assert recommendation_of(tmp_path / "run")["settings"] == {"lr": 1e-7}

    (part,) = plan_for(phantoms, f"base={tmp_path / 'run'}", "vary.lr=[0.1]").cells.values()
    assert part.default.lr == 1e-7
    for settings, rate in (("recommended", 1e-7), ("exported", 0.003)):
        out = tmp_path / settings
        assert (
            main(["train", str(member), f"data={phantoms}", f"out={out}", f"settings={settings}", "trial.epochs=1"])
            == 0
        )
        assert [record.settings.lr for record in RunFolder(out).records()] == [rate]


def test_a_space_with_no_default_says_so_and_one_can_be_typed(phantoms, tmp_path, capsys):
    keys = [*ONE_CELL, "vary.augment_p=[0,0.2]", "trial.epochs=1"]
    search_without_ray(phantoms, tmp_path, *keys)
    assert "This space has no default config" in capsys.readouterr().out
    assert (recommendation_of(tmp_path)["verdict"], recommendation_of(tmp_path)["doubt"]) == ("unknown", "no_default")

    for default, values in ((0.2, [0.2, 0]), (0.7, [0.7, 0, 0.2])):
        (part,) = plan_for(phantoms, *keys, f"trial.augment_p={default}").cells.values()
        assert [record.settings.augment_p for record in part.trials] == values and part.trials[0].default
