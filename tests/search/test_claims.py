"""Claims about configs: the fit, the verdict and the importances, on trials whose true scores are known."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import claims
from benchmarks.claims import FLAT, KNEE
from benchmarks.worlds import CELL, World, finished_trial
from kneetune.search.config.space import Space, checked
from kneetune.search.selection.claims.axes import Axis, axes_of
from kneetune.search.selection.claims.evidence import Evidence
from kneetune.search.selection.claims.importance import importances
from kneetune.search.selection.claims.recommendation import Judge
from kneetune.trainables.settings import Settings

BACKBONES = ["resnet18", "resnet34", "vgg11"]


def recommend(records, name, others=(), patient_deviation=0.01):
    return Judge(Evidence(records, others, [name]), lambda *_: patient_deviation**2).recommendation()


def backbones(scores, cell=CELL, **options):
    """A trial of each backbone. The first is the default."""
    return [
        finished_trial(
            f"{cell.plane} {name}", [score], cell=cell, default=name == BACKBONES[0], backbone=name, **options
        )
        for name, score in zip(BACKBONES, scores, strict=True)
    ]


def test_a_bad_default_is_beaten_by_a_value_from_the_flat_top():
    world = replace(KNEE, default=1.0)
    found = [world.recommendation(world.search(seed)) for seed in range(10)]
    better = [one for one in found if one.verdict == "better"]
    assert len(better) >= 7
    for one in better:
        assert 0.1 <= one.settings["augment_p"] <= 0.85
        assert one.settings["augment_p"] in one.as_good["augment_p"] and 1 not in one.as_good["augment_p"]
        assert one.gain.interval[0] > 0


def test_where_nothing_matters_the_default_is_recommended_and_the_band_holds_the_truth():
    better, covered, *_ = np.mean([claims.search(FLAT, seed) for seed in range(20)], axis=0)
    assert better <= 0.1 and covered >= 0.9
    found = FLAT.recommendation(FLAT.search(0))
    assert (found.verdict, found.settings) == ("tie", {"augment_p": 0.5})


def test_a_metric_of_which_less_is_better_is_read_that_way():
    world = World([[0.6, 0.5], [0.5, 0.35], [0.45, 0.2]], [0.01] * 2, default=0.0, objective="log_loss")
    found = world.recommendation(world.search(0))
    assert found.verdict == "better" and found.settings["augment_p"] >= 0.8
    assert found.gain.difference < 0 and found.curve.mean[-1] < found.curve.mean[0]


@pytest.mark.parametrize("scores", [[0.66, 0.996, 0.997, 0.7, 0.99, 0.8], [0.6, 0.62, 0.7, 0.8, 0.9, 0.99]])
def test_near_identical_rates_are_repeats_of_one_however_their_scores_fall(scores):
    trials = [
        finished_trial(str(number), [score], default=number == 0, lr=3e-4 + number * 1e-8)
        for number, score in enumerate(scores)
    ]
    found = recommend(trials, "lr")
    assert (found.verdict, found.settings, len(found.as_good["lr"])) == ("tie", {"lr": 3e-4}, 6)


def test_unordered_choices_that_were_trained_once_get_no_verdict():
    found = recommend(backbones([0.7, 0.95, 0.7]), "backbone")
    assert (found.verdict, found.doubt, found.settings) == ("unknown", "no_noise", {"backbone": "resnet18"})


@pytest.mark.parametrize(("second_scores", "verdict"), [([0.71, 0.94, 0.69], "better"), ([0.93, 0.68, 0.9], "tie")])
def test_reruns_folds_or_other_cells_show_the_noise(second_scores, verdict):
    first_scores = [0.7, 0.95, 0.7]
    firsts = backbones(first_scores)
    reruns = [
        trial.model_copy(update={"key": f"{trial.key} again", "default": False, "choices": {"rerun": 1}})
        for trial in backbones(second_scores, rerun=1)
    ]
    folded = [
        finished_trial(trial.key, [np.mean(pair)], replica_scores=pair, default=trial.default, backbone=name)
        for trial, name, *pair in zip(firsts, BACKBONES, first_scores, second_scores, strict=True)
    ]
    other_cell = backbones(second_scores, CELL.model_copy(update={"planes": ("b",)}))
    for found in (
        recommend([*firsts, *reruns], "backbone"),
        recommend(folded, "backbone"),
        recommend(firsts, "backbone", other_cell),
    ):
        assert (found.verdict, found.settings["backbone"]) == (verdict, BACKBONES[verdict == "better"])


def test_a_lead_that_the_tuning_patients_could_explain_is_a_tie():
    other_cell = backbones([0.701, 0.749, 0.7], CELL.model_copy(update={"planes": ("b",)}))
    verdicts = [
        recommend(backbones([0.7, 0.75, 0.7]), "backbone", other_cell, noise).verdict for noise in (0.005, 0.05)
    ]
    assert verdicts == ["better", "tie"]


def test_a_cliff_at_the_default_is_unknown_until_reruns_show_it():
    scores = [0.85, 0.86, 0.84, 0.55, 0.85, 0.86, 0.84]
    trials = [finished_trial(str(n), [score], default=n == 3, augment_p=n / 10) for n, score in enumerate(scores)]
    found = recommend(trials, "augment_p")
    assert (found.verdict, found.doubt, found.settings) == ("unknown", "default_lags", {"augment_p": 0.3})

    for rerun, error in ((1, 0.01), (2, -0.01)):
        for n in (1, 3, 5):
            again = finished_trial(f"{n} {rerun}", [scores[n] + error], augment_p=n / 10, rerun=rerun)
            trials.append(again.model_copy(update={"choices": {"rerun": rerun}}))
    found = recommend(trials, "augment_p")
    assert found.verdict == "better" and 0.3 not in found.as_good["augment_p"]


def test_axes():
    assert Axis.of("lr", [1e-5, 1e-4, 1e-3, 1e-2]).log and not Axis.of("augment_p", [0.05, 0.5, 1]).log
    assert Axis.of("depth", ["B5", "B1-B5", "B3-B5"]).ordered and not Axis.of("backbone", BACKBONES).ordered
    rates = {"adam": 1e-5, "adamw": 1e-4, "sgd": 1e-2}
    assert [axis.name for axis in axes_of([Settings(optimizer=name, lr=lr) for name, lr in rates.items()])] == [
        "optimizer"
    ]


def test_importances_name_the_backbone_where_it_alone_matters_and_nothing_once_shuffled():
    real, shuffled = zip(*(claims.study(seed, trials=24) for seed in range(4)), strict=True)
    assert [next(iter(found.shares)) for found in real if found] in (["backbone"] * 3, ["backbone"] * 4)
    assert not any(shuffled)


def test_a_rate_gets_no_credit_for_the_optimizer_that_it_comes_with():
    ranges = {"adamw": (1e-5, 1e-4), "sgd": (1e-2, 1e-1)}
    options = {name: {"optimizer": name, "lr": {"low": low, "high": high}} for name, (low, high) in ranges.items()}
    random = np.random.default_rng(0)
    trials = [
        finished_trial(
            str(number),
            [random.normal(0.7 + 0.1 * (name == "sgd"), 0.01)],
            optimizer=name,
            lr=random.uniform(*ranges[name]),
        )
        for number, name in enumerate(list(ranges) * 15)
    ]
    assert list(importances(Space(checked({"training": options})), trials).shares) == ["training"]
