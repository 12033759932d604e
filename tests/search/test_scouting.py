"""Scouts go ahead of a fine grid, and the rest of it trains only if some value may beat the default."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.worlds import GRID
from kneetune.cli.main import main
from kneetune.runs.folder import RunFolder
from tests.made_up import MadeUpRun, noise
from tests.support import ONE_TRIAL, plan_for, recommendation_of, search_without_ray

LABELS = np.arange(400) % 2.0
ONE_CELL = ONE_TRIAL[:2]
VALUES = [0.5, *(value for value in GRID if value != 0.5)]  # the default first


def default_on_top(value, epoch):
    return (1.5 - 4 * (value - 0.5) ** 2) * min(1, epoch / 6)


def slow_starter_on_top(value, epoch):
    return (0.5 + 2 * value) * (epoch / 12) ** value


def grid(path, separation, scouts=True, values=VALUES):
    def outputs(spec, epoch):
        return expit(separation(spec.settings.augment_p, epoch) * LABELS + noise(spec, epoch, len(LABELS)))

    made_up = MadeUpRun(path, {"acl": LABELS}, ["axial"], "augment_p", values, outputs, 12, (2, 6))
    ((cell, ladder),) = made_up.ladders.items()
    ladder = ladder.fair_to(made_up.trials)
    made_up.ladders[cell] = ladder.with_scouts(made_up.trials) if scouts else ladder
    made_up.trials = made_up.ladders[cell].starting_order(made_up.trials)
    return made_up


def lengths(dispatcher):
    assert not any(record.live for record in dispatcher.records.values())
    return {record.settings.augment_p: record.scored_epochs for record in dispatcher.records.values()}


def test_where_the_default_is_on_top_only_the_scouts_go_on_and_the_curve_is_still_drawn(tmp_path):
    found = lengths(grid(tmp_path, default_on_top).play())
    assert Counter(found.values()) == {1: 16, 6: 3, 12: 2}
    assert sorted(value for value, epochs in found.items() if epochs > 1) == [0, 0.25, 0.5, 0.75, 1]

    assert main(["select", str(grid(tmp_path, default_on_top).finish())]) == 0
    advice = recommendation_of(tmp_path)
    assert (advice["verdict"], advice["settings"]) == ("tie", {"augment_p": 0.5})
    curve = dict(zip(advice["curve"]["values"], advice["curve"]["mean"], strict=True))
    assert max(curve[0], curve[1]) < curve[0.5]


def test_nothing_is_claimed_of_the_values_that_the_scouts_stopped_and_the_results_say_so(tmp_path, capsys):
    assert main(["select", str(grid(tmp_path, default_on_top).finish())]) == 0
    advice = recommendation_of(tmp_path)
    assert advice["untried"] == 16 and {0.5} <= set(advice["as_good"]["augment_p"]) <= {0, 0.25, 0.5, 0.75, 1}
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "the other 16 were stopped after one epoch" in " ".join(text.split())


def test_where_a_value_may_beat_the_default_the_whole_ladder_runs_within_its_usual_epochs(tmp_path):
    assert Counter(lengths(grid(tmp_path, slow_starter_on_top).play()).values()) == {2: 13, 6: 4, 12: 4}
    assert main(["select", str(grid(tmp_path, slow_starter_on_top).finish())]) == 0
    advice = recommendation_of(tmp_path)
    assert advice["verdict"] == "better" and advice["settings"]["augment_p"] > 0.7 and advice["untried"] == 0


@pytest.mark.parametrize("separation", [default_on_top, slow_starter_on_top])
def test_neither_the_order_of_arrival_nor_crashes_change_the_outcome(tmp_path, separation):
    expected = lengths(grid(tmp_path / "calm", separation).play())
    for seed in range(5):
        grid(tmp_path / "stormy", separation).play(slots=5, seed=seed, legs=9)
    assert lengths(grid(tmp_path / "stormy", separation).play(slots=3)) == expected


@pytest.mark.parametrize(("value", "from_epoch"), [(1, 1), (0.5, 9)], ids=["a scout", "the default"])
def test_a_trial_that_diverges_ahead_opens_the_ladder(tmp_path, value, from_epoch):
    def separation(own, epoch):
        return np.nan if own == value and epoch >= from_epoch else default_on_top(own, epoch)

    found = lengths(grid(tmp_path, separation).play(slots=2))
    del found[value]
    assert min(found.values()) == 2 and list(found.values()).count(12) >= 3


@pytest.mark.parametrize("legs", [12, 20])
def test_a_run_that_was_begun_without_scouts_goes_on_up_the_whole_ladder(tmp_path, legs):
    grid(tmp_path, default_on_top, scouts=False).play(legs=legs)
    found = lengths(grid(tmp_path, default_on_top).play())
    assert min(found.values()) == 2 and list(found.values()).count(12) == 4


def test_a_new_grid_whose_scouts_were_stopped_by_an_earlier_start_is_not_left_waiting(tmp_path):
    grid(tmp_path, default_on_top).play()
    narrower = [value for value in VALUES if value < 0.72] + [0.33]
    assert lengths(grid(tmp_path, default_on_top, values=narrower).play())[0.33] > 1


@pytest.mark.parametrize(
    ("key", "scouts"),
    [
        ("seed=0", 4),
        ("asha.first_rung=0.15", 0),
        ("scheduler=none", 0),
        ("trial.epochs=9", 0),
        ("vary.augment_p=[0,0.2,0.4,0.5,0.6,0.8,1]", 0),
        ("vary.head=[linear,mlp]", 0),
    ],
)
def test_only_a_long_fine_grid_with_rungs_of_our_choosing_has_scouts(phantoms, key, scouts):
    (part,) = plan_for(phantoms, *ONE_CELL, "trial.epochs=20", key).cells.values()
    assert sum(bool(record.scouted_at) for record in part.trials) == scouts


def test_a_real_search_over_rates_that_do_not_differ_ends_with_its_scouts(phantoms, tmp_path, capsys):
    rates = ",".join(f"3.{step:04}e-3" for step in range(13))
    search_without_ray(phantoms, tmp_path, *ONE_TRIAL, "trial.epochs=10", "trial.lr=3e-3", f"vary.lr=[{rates}]")
    output = " ".join(capsys.readouterr().out.split())
    assert "4 values go ahead as scouts" in output and "Default lr=0.003 " in output
    assert Counter(len(record.epochs) for record in RunFolder(tmp_path).records()) == {1: 8, 6: 3, 10: 2}
    assert recommendation_of(tmp_path)["verdict"] == "tie"
