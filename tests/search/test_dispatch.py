"""The ladder and the dispatcher, driven by made-up learning curves."""

from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

from kneetune.runs import folder as folder_module
from kneetune.search.scheduling import dispatcher as dispatch
from kneetune.search.scheduling.ladder import Ladder
from tests.made_up import MadeUpRun, noise

LABELS = np.arange(120) % 2.0
GRID = [0.5, *(step / 20 for step in range(21) if step != 10)]  # the default first


def run(path, separation, tasks=("acl",), values=GRID, **options):
    def outputs(spec, epoch):
        return expit(separation(spec, epoch) * LABELS + noise(spec, epoch, 120))

    return MadeUpRun(path, dict.fromkeys(tasks, LABELS), ["axial"], "augment_p", values, outputs, 6, (1, 3), **options)


def outcome(dispatcher):
    return {key: (r.status, len(r.epochs), bool(r.checkpoint)) for key, r in dispatcher.records.items()}


def test_rungs():
    assert Ladder.build(1, 3, 6).rungs == (1, 3)
    assert Ladder.build(3, 3, 9).rungs == (3,)
    assert Ladder.build(3, 3, 3).rungs == ()


@pytest.mark.parametrize("objective", ["auc", "log_loss"])
def test_the_best_third_goes_on_and_the_default_is_never_stopped(tmp_path, objective):
    made_up = run(tmp_path, lambda spec, epoch: -3 if spec.settings.augment_p == 0.5 else 1, objective=objective)
    records = list(made_up.play().records.values())
    default, *others = records
    assert (default.status, len(default.epochs)) == ("finished", 6)
    assert Counter(len(record.epochs) for record in others) == {1: 13, 3: 4, 6: 3}
    others.sort(key=lambda record: record.epochs[0].score, reverse=objective == "auc")
    assert [len(record.epochs) > 1 for record in others] == [True] * 7 + [False] * 13
    assert len(list(tmp_path.glob("trials/*/epoch-*/*"))) == 4  # the weights of three leaders and the default


def test_an_easy_cell_never_stops_a_hard_cells_trials(tmp_path):
    def separation(spec, epoch):
        return 5 if spec.cell.task == "easy" else 0.2

    alone = outcome(run(tmp_path / "alone", separation, ["hard"]).play())
    mixed = outcome(run(tmp_path / "mixed", separation, ["easy", "hard"]).play(slots=3))
    assert {key: mixed[key] for key in alone} == alone
    assert sum(status == "finished" for status, _, _ in alone.values()) >= 3


@pytest.mark.parametrize(("slots", "seed"), [(2, 0), (5, 1), (30, 2)])
def test_the_outcome_depends_neither_on_the_order_of_arrival_nor_on_crashes(tmp_path, slots, seed):
    expected = outcome(run(tmp_path / "calm", lambda spec, epoch: 1).play())
    stormy = run(tmp_path / "stormy", lambda spec, epoch: 1)
    for _ in range(3):
        stormy.play(slots, seed, legs=7)
    assert outcome(stormy.play(slots, seed)) == expected


def test_ties_are_still_cut(tmp_path):
    records = run(tmp_path, lambda spec, epoch: 30).play().records.values()
    assert sum(len(record.epochs) for record in records) <= 49


def test_the_estimate_of_epochs_left_is_close_and_reaches_zero(tmp_path):
    made_up = run(tmp_path, lambda spec, epoch: 1)
    estimate, dispatcher = made_up.dispatcher().epochs_left(), made_up.play()
    assert 0 <= estimate - sum(len(record.epochs) for record in dispatcher.records.values()) <= 5
    assert dispatcher.epochs_left() == 0


def test_diverged_trials_stop_and_leave_the_cell_its_weights(tmp_path):
    records = run(tmp_path, lambda spec, epoch: np.nan if epoch == 4 else 1).play().records.values()
    diverged = [record for record in records if record.status == "diverged"]
    assert len(diverged) >= 3
    assert all(len(record.epochs) == 4 and not record.checkpoint for record in diverged)
    assert [record.status for record in records if record.checkpoint] == ["stopped"] * 3


def test_a_spent_budget_still_gives_every_cell_an_epoch(tmp_path):
    made_up = run(tmp_path, lambda spec, epoch: 1, ["a", "b", "c"])
    cells = made_up.play(slots=2, budget=1e-9).cells.values()
    assert [sum(len(record.epochs) for record in records) for records in cells] == [1, 1, 1]
    assert not any(record.live for record in made_up.play().records.values())


def test_more_values_extend_a_finished_run(tmp_path):
    before = run(tmp_path, lambda spec, epoch: 1, values=GRID[:6]).play().records
    after = run(tmp_path, lambda spec, epoch: 1).play().records
    assert len(after) == 21
    assert all(after[key].epochs == record.epochs for key, record in before.items())


def test_a_trial_is_known_by_its_settings_whatever_its_key(tmp_path):
    earlier = run(tmp_path, lambda spec, epoch: 1, values=GRID[:3])
    for number, record in enumerate(earlier.trials):
        record.key = f"old{number}"
    earlier.play()
    dispatcher = run(tmp_path, lambda spec, epoch: 1, values=GRID[:3]).dispatcher()
    assert dispatcher.finished
    assert list(dispatcher.records) == ["old0", "old1", "old2"]


def test_a_failed_trial_blocks_nothing_and_is_tried_again_at_the_next_start(tmp_path):
    made_up = run(tmp_path, lambda spec, epoch: 1)
    dispatcher, broken = made_up.dispatcher(), made_up.specs[3].key
    while leg := dispatcher.start_leg():
        dispatcher.end_leg(broken, "out of memory") if leg.spec.key == broken else made_up.run_leg(dispatcher, leg)
    dispatcher.close()
    assert [r.key for r in made_up.folder.records() if r.status not in ("stopped", "finished")] == [broken]
    assert made_up.dispatcher().start_leg().spec.key == broken


def test_a_crash_between_checkpoint_and_record_loses_only_that_leg(tmp_path, monkeypatch):
    expected = outcome(run(tmp_path / "calm", lambda spec, epoch: 1).play())
    made_up = run(tmp_path / "stormy", lambda spec, epoch: 1)
    dispatcher = made_up.dispatcher()
    while not (leg := dispatcher.start_leg()).checkpoint:
        made_up.run_leg(dispatcher, leg)
    dispatcher.ledger.flush()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(folder_module, "write_text", lambda *_: 1 / 0)
        made_up.run_leg(dispatcher, leg)
        dispatcher.close()
    assert len(list(tmp_path.glob(f"stormy/trials/{leg.spec.key}/epoch-*"))) == 2
    dispatcher = made_up.play()
    assert outcome(dispatcher) == expected
    assert len(list(tmp_path.glob("stormy/trials/*/epoch-*"))) == len(list(tmp_path.glob("calm/trials/*/epoch-*")))
    record = dispatcher.records[leg.spec.key]
    assert len(made_up.folder.tuning_outputs(record)) == 60 * len(record.epochs)


def test_a_lost_leg_is_issued_again_but_not_for_ever(tmp_path):
    dispatcher, keys = run(tmp_path, lambda spec, epoch: 1, values=[0.5]).dispatcher(), []
    while leg := dispatcher.start_leg():
        keys.append(leg.spec.key)
        dispatcher.lose_leg(leg.spec.key, "killed")
    assert len(keys) == 4
    assert dispatcher.records[keys[0]].error == "its worker was lost 4 times: killed"


def test_cells_take_turns_where_the_disk_holds_only_one(tmp_path):
    made_up = run(tmp_path / "narrow", lambda spec, epoch: 1, ["a", "b"])
    dispatcher, tasks = made_up.dispatcher(open_cells=1), []
    while leg := dispatcher.start_leg():
        tasks.append(leg.spec.cell.task)
        made_up.run_leg(dispatcher, leg)
    assert tasks == sorted(tasks)
    assert outcome(dispatcher) == outcome(run(tmp_path / "wide", lambda spec, epoch: 1, ["a", "b"]).play())


def test_the_last_trials_take_turns_so_that_no_worker_idles(tmp_path):
    """Three trials of 20 epochs on two workers, which would take 40 rounds if each ran to its end."""
    made_up = MadeUpRun(tmp_path, {"acl": LABELS}, ["axial"], "augment_p", GRID[:3], lambda *_: LABELS, epochs=20)
    dispatcher, running, rounds, legs = made_up.dispatcher(), [], 0, 0
    while not dispatcher.finished:
        while len(running) < 2 and (leg := dispatcher.start_leg()):
            running, legs = [*running, made_up.epochs_of(dispatcher, leg)], legs + 1
        running, rounds = [epochs for epochs in running if next(epochs)], rounds + 1
    assert (rounds, legs) in ((30, 4), (31, 4))
    assert {(record.status, len(record.epochs)) for record in dispatcher.records.values()} == {("finished", 20)}


def test_a_large_cell_that_is_judged_less_often_ends_the_same(tmp_path, monkeypatch):
    expected = outcome(run(tmp_path / "often", lambda spec, epoch: 1).play())
    monkeypatch.setattr(dispatch, "SETTLINGS", 4)
    assert outcome(run(tmp_path / "seldom", lambda spec, epoch: 1).play(slots=3)) == expected
