"""A budget is spent by the real planner and dispatcher, on workers whose time and scores are made up."""

import heapq
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest
import timm
from safetensors.torch import save_file

from kneetune.data.phantoms import write_phantoms
from kneetune.errors import UserError
from kneetune.search.config.load import load_config
from kneetune.search.config.space import Space
from kneetune.search.driver import drive
from kneetune.search.execution.in_process import Workers
from kneetune.search.execution.resources import Machine
from kneetune.search.planning.portfolio import usable_entries
from kneetune.search.planning.resume import plan_run
from kneetune.search.scheduling.spending import PATIENCE
from kneetune.search.sizing import CROWDING
from kneetune.trainables.models import backbones
from kneetune.trainables.probe import Pace
from kneetune.trainables.results import STATE, WEIGHTS, Epoch, EpochResult

STRONG, WEAK = "test_resnet", "test_efficientnet"
SECONDS_AN_IMAGE = {STRONG: 0.03, WEAK: 0.01}  # of 96 px
SPACE = f"""
portfolio:
  strong: {{backbone: {STRONG}, lr: 1.0e-4}}
  weak: {{backbone: {WEAK}, lr: 1.0e-2}}
vary:
  backbone: [{STRONG}, {WEAK}]
  lr: {{low: 1.0e-6, high: 1.0, log: true}}
  augment_p: {{low: 0.0, high: 1.0}}
trial: {{backbone: {WEAK}, augmentation: flip, epochs: 20}}
members: 4
refits: 3
"""


class Trained(Exception):
    """Training is over, and there are no real weights to score."""


class Simulated(Workers):
    """Its epochs take `slowness` times what was timed. Scores are noise, but for what `gain` adds."""

    def __init__(self, clock, cpus, slowness, gain):
        self.clock, self.cpus, self.slowness, self.gain = clock, cpus, slowness, gain
        self.busy = 0

    def machines(self):
        return [Machine(self.cpus, 0, 2**40)]

    def at_once(self, trials):
        return trials

    def map(self, function, jobs, share):
        for work, *_ in jobs:
            train = SECONDS_AN_IMAGE[work.settings.backbone] * (work.image_size / 96) ** 2 / share.cpus / CROWDING
            yield Pace(train, train / 3, train / 3)

    def train(self, dispatcher, share, refresh):
        self.dispatcher, self.share, ends = dispatcher, share, []

        def begin_epoch(leg, epoch):
            spec = leg.spec
            seconds = self.slowness * dispatcher.course.estimates.clock.epoch(spec.cell, spec.settings, spec.refit > 0)
            heapq.heappush(ends, (self.clock.now + seconds, spec.key, leg, epoch, seconds))
            self.busy += seconds

        while not dispatcher.finished:
            while len(ends) < share.slots and (leg := dispatcher.start_leg()):
                begin_epoch(leg, len(dispatcher.records[leg.spec.key].epochs) + 1)
            self.clock.now, key, leg, epoch, seconds = heapq.heappop(ends)
            if dispatcher.report(key, self.result(leg.spec, epoch, seconds)):
                begin_epoch(leg, epoch + 1)
            else:
                dispatcher.commit(key, leg.destination.write(epoch, write_checkpoint))
                dispatcher.end_leg(key)
        raise Trained

    def result(self, spec, epoch, seconds):
        score = 0.7 + self.gain(spec.settings) + np.random.default_rng(spec.seed_for()).normal(0, 0.003)
        scores = {"score": np.nan, "scored": False} if spec.refit else {"score": score, "score_error": 0.02}
        figures = Epoch(epoch=epoch, train_loss=1, tuning_loss=1, lr=1, seconds=seconds, **scores)
        return EpochResult(figures, np.zeros(0, int), ["acl"], np.zeros((1, 0, 1)), False, 1, "cpu")


def write_checkpoint(folder):
    for name in (WEIGHTS, STATE):
        (folder / name).write_text("")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Exams of 20 slices of 96 px, a space with a portfolio, and a file of weights for each of its networks."""
    root = tmp_path_factory.mktemp("study")
    write_phantoms(root / "data", train=50, valid=10, size=96, slices=(20, 21))
    (root / "space.yaml").write_text(SPACE)
    for name in (STRONG, WEAK):
        save_file(timm.create_model(name).state_dict(), root / f"{name}.safetensors")
    return root


@pytest.fixture
def spend(study, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    for module in ("driver", "sizing", "scheduling.timetable"):
        monkeypatch.setattr(f"kneetune.search.{module}.time", clock)

    def spend(seconds, *keys, cpus=2, slowness=1, gain=lambda settings: 0, out="run", having=(STRONG, WEAK)):
        given = [f"space={study / 'space.yaml'}", f"data={study / 'data'}", f"out={tmp_path / out}", "tasks=[acl]"]
        given += ["planes=[axial]", "folds=1", *(f"weights.{name}={study / name}.safetensors" for name in having)]
        workers, started = Simulated(clock, cpus, slowness, gain), clock.now
        with pytest.raises(Trained):
            drive(plan_run(load_config([*given, f"budget={seconds}s", *keys])[0]), workers)
        records = list(workers.dispatcher.records.values())
        return SimpleNamespace(
            records=records,
            default=next(record.settings for record in records if record.default),
            configs=[record for record in records if record.explores],
            refits=[record for record in records if record.refit],
            used=(clock.now - started) / seconds,
            busy=workers.busy / workers.share.slots / seconds,
            share=workers.share,
            folds=workers.dispatcher.folder.description.procedure.folds,
        )

    return spend


def test_a_smaller_budget_gives_up_epochs_first_and_the_image_last(spend):
    found = [spend(seconds, out=str(seconds)).default for seconds in (700, 400, 150, 60, 20)]
    assert [(s.backbone, s.slices, s.image_size) for s in found] == [
        (STRONG, None, 96), (STRONG, None, 96), (STRONG, 16, 96), (WEAK, 16, 96), (WEAK, 16, 48),
    ]  # fmt: skip
    assert 20 == found[0].epochs > found[1].epochs > found[2].epochs
    assert [settings.slice_input for settings in found] == ["single"] * 3 + ["stacked"] * 2
    assert [settings.lr for settings in found] == [1e-4] * 3 + [1e-2] * 2


def test_single_images_keep_their_size_by_training_fewer_blocks_and_no_refit(spend, tmp_path):
    write_phantoms(tmp_path / "flat", train=800, valid=10, size=96, slices=(1, 1))
    (tmp_path / "space.yaml").write_text(SPACE.replace("vary:", "vary:\n  depth: [B1-B5, B3-B5]"))
    keys = [f"data={tmp_path / 'flat'}", f"space={tmp_path / 'space.yaml'}"]
    runs = [spend(seconds, *keys, out=str(seconds)) for seconds in (80, 46, 36, 29)]
    assert [(run.default.depth, run.default.image_size, run.share.slots) for run in runs] == [
        ("B1-B5", 96, 2), ("B3-B5", 96, 2), ("B3-B5", 96, 1), ("B3-B5", 48, 1),
    ]  # fmt: skip
    assert spend(36, *keys, "trial.depth=B1-B5", out="typed").default.depth == "B1-B5"


def test_what_the_user_has_typed_is_not_fitted(spend):
    found = spend(40, "trial.image_size=96", "trial.slices=10", f"trial.backbone={STRONG}", having=[STRONG]).default
    assert (found.backbone, found.slices, found.image_size, found.epochs) == (STRONG, 10, 96, 1)


@pytest.mark.parametrize("slowness", [0.8, 1, 1.3])
@pytest.mark.parametrize("planes", ["axial", "axial,coronal,sagittal"])
def test_a_tight_budget_keeps_the_workers_busy_and_ends_in_time(spend, planes, slowness):
    run = spend(500, f"planes=[{planes}]", slowness=slowness)
    assert run.used <= 1.04 and run.busy > 0.7
    assert all(record.default and len(record.epochs) >= 0.7 * record.settings.epochs for record in run.configs)
    assert bool(run.refits) == (planes == "axial")  # only one cell would leave a worker idle


def test_few_trainings_get_all_the_cores(spend):
    assert spend(100, cpus=16).share.cpus == 8


def test_the_search_stops_once_the_tuning_exams_cannot_tell_and_the_rest_goes_to_larger_trials_and_refits(spend):
    run = spend(50_000)
    assert [(r.settings.backbone, r.settings.lr) for r in run.configs[:2]] == [(STRONG, 1e-4), (WEAK, 1e-2)]
    assert PATIENCE < len(run.configs) <= PATIENCE + 4
    enlarged = {(r.settings.epochs, r.settings.image_size) for r in run.records if r.enlarged_from}
    assert enlarged == {(40, 96), (20, 144)}
    assert len(run.refits) == 3 and not any(record.live for record in run.records)


def test_new_configs_are_sampled_round_the_leader_and_a_clear_gain_is_enlarged_again(spend):
    run = spend(50_000, gain=lambda s: 0.1 * (s.backbone == WEAK) + 0.05 * (s.epochs > 20))
    later = [record.settings for record in run.configs[4:]]
    assert later and all(s.backbone == WEAK and s.lr > 1e-4 for s in later)
    assert max(record.settings.epochs for record in run.records) == 80
    assert sum(refit.settings.epochs > 20 for refit in run.refits) == 3


def test_a_larger_budget_extends_trials_that_were_cut_down_only_on_request(spend):
    first = spend(25)
    with pytest.raises(UserError, match=r"were cut down to a budget of 25 s .*slices=16.* Give another out="):
        spend(5000)
    second = spend(5000, "fit_budget=false")
    assert second.default == first.default and first.default.backbone == WEAK
    assert {record.key for record in first.records} < {record.key for record in second.records}
    assert STRONG in {record.settings.backbone for record in second.configs}
    assert max(record.settings.slices for record in second.records) > first.default.slices


def test_weights_that_cannot_be_had_drop_their_recipe_unless_the_user_has_asked_for_them(spend, monkeypatch, capsys):
    fetch = backbones._pretrained_weights
    monkeypatch.setattr(backbones, "_pretrained_weights", lambda *args: fetch(*args) if args[-1] else 1 / 0)
    run = spend(5000, having=[WEAK])
    assert {record.settings.backbone for record in run.records} == {WEAK}
    assert f"{STRONG} is left out, as its weights cannot be had" in capsys.readouterr().out
    for keys, having in ([f"vary.backbone=[{STRONG},{WEAK}]"], [WEAK]), ([], []):
        with pytest.raises(UserError, match="cannot be had"):
            spend(5000, *keys, having=having, out="other")


def test_automatic_folds_are_fewer_where_five_would_cost_the_network_and_the_run_resumes(spend):
    assert spend(5000, "folds=null", out="roomy").folds == 5
    first, again = spend(150, "folds=null"), spend(200, "folds=null")
    assert first.folds == again.folds == 3 and not again.refits


def test_a_grid_keeps_useful_trials_and_is_cut_short_instead(spend):
    grid = ["space=augmentation", f"trial.backbone={WEAK}", "trial.pretrained=false"]
    epochs = [spend(seconds, *grid, out=str(seconds), having=[]).default.epochs for seconds in (5000, 400, 200)]
    assert epochs[0] == 20 and 10 < epochs[1] < 20 and epochs[2] == 10
    assert spend(200, *grid, "protocol=paper", out="paper", having=[]).default.epochs == 20


def test_the_default_configs_of_a_grid_take_turns_so_that_all_finish(spend):
    grid = ["space=augmentation", f"trial.backbone={WEAK}", "trial.pretrained=false", "planes=[axial,coronal,sagittal]"]
    defaults = [record for record in spend(150, *grid, having=[]).records if record.default]
    assert len(defaults) == 3 and all(len(record.epochs) >= record.settings.epochs - 1 for record in defaults)


def test_other_test_exams_change_nothing_in_how_a_budget_is_spent(spend, study, tmp_path):
    data = shutil.copytree(study / "data", tmp_path / "data")
    for file in (data / "valid/axial").glob("*.npy"):
        np.save(file, np.load(file)[:7, :40, :40])
    labels = data / "valid-acl.csv"
    labels.write_text("".join(f"{line[:-1]}{1 - int(line[-1])}\n" for line in labels.read_text().splitlines()))
    for seconds in (150, 8000):
        before, after = spend(seconds, out=f"a{seconds}"), spend(seconds, f"data={data}", out=f"b{seconds}")
        assert [(r.key, len(r.epochs)) for r in before.records] == [(r.key, len(r.epochs)) for r in after.records]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("portfolio.weak.lr=2", r"portfolio\.weak\.lr: 2 is not among the values of vary\.lr"),
        ("portfolio.fast.lr=0.1", "portfolio.fast: names no network"),
        ("portfolio=false", "should hold recipes, .* or be null"),
        ("portfolio.lr=0.1", "should hold recipes"),
    ],
)
def test_a_portfolio_holds_recipes_that_name_a_network_and_lie_in_the_space(study, key, message):
    with pytest.raises(UserError, match=message):
        load_config([f"space={study / 'space.yaml'}", key])


def test_a_typed_recipe_goes_with_a_typed_backbone_that_excludes_the_others(study):
    keys = ["portfolio.weak.lr=0.5", f"vary.backbone=[{WEAK}]"]
    config, _ = load_config([f"space={study / 'space.yaml'}", f"data={study / 'data'}", *keys])
    (entry,) = usable_entries(config, Space(config.vary), config.trial)
    assert (entry["backbone"], entry["lr"]) == (WEAK, 0.5)
