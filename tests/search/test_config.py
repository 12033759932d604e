import re
from dataclasses import replace

import pytest

from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.search.config.load import load_config
from kneetune.search.config.schema import Resources
from kneetune.search.execution.resources import Machine, Share, share_out
from kneetune.search.planning.cost import Clock
from kneetune.search.planning.identity import default_folder, describe
from kneetune.trainables.probe import Pace
from tests.support import plan_for


def config(*arguments):
    return load_config(["data=exams.csv", *arguments])[0]


def test_the_augmentation_space_is_the_papers():
    loaded = config("space=augmentation")
    assert loaded.vary == {"augment_p": [step / 20 for step in range(21)]}
    assert (loaded.trial.lr, loaded.trial.weight_decay, loaded.trial.epochs) == (1e-5, 0.1, 20)


def test_the_demo_keeps_the_grid_downloads_nothing_and_yields_to_the_user():
    loaded, shrunk = load_config(["trial.epochs=2"])
    assert (len(loaded.vary["augment_p"]), loaded.planes, loaded.trial.pretrained) == (21, None, False)
    assert loaded.trial.epochs == 2
    assert "trial.backbone" in shrunk
    assert "trial.epochs" not in shrunk


def test_overrides():
    loaded = config("trial.lr=3e-4", "tasks=ACL,meniscus", "budget=1h30m", "vary.augment_p.step=0.5", "out=2024")
    assert (loaded.trial.lr, loaded.tasks, loaded.budget, loaded.out) == (3e-4, ["acl", "meniscus"], 5400, "2024")
    assert loaded.vary == {"augment_p": [0, 0.5, 1]}
    assert config("trial.augment_p=0.3").vary == {}
    assert config("vary.augment_p=0,1").vary == {"augment_p": [0, 1]}
    for range_ in (["vary.lr={low:1e-5,high:1,log:true}"], ["vary.lr=low:1e-5", "vary.lr=high:1", "vary.lr=log:true"]):
        assert config(*range_).vary["lr"] == {"low": 1e-5, "high": 1, "log": True}


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("space=augmentaton", "Did you mean 'augmentation'"),
        ("trial.epoch=3", "Did you mean 'trial.epochs'"),
        ("trail.epochs=3", "Did you mean 'trial.epochs'"),
        ("epochs=3", "Did you mean 'trial.epochs'"),
        ("vary.augment=[0,1]", "Did you mean 'vary.augment_p'"),
        ("per_plane.axial.slice=3", "Did you mean 'per_plane.axial.slices'"),
        ("trial.epochs=0", "trial.epochs: should be greater than or equal to 1, not 0"),
        ("trial.epochs=true", "trial.epochs: should be a valid integer"),
        ("trial.lr=.nan", "trial.lr: should be a finite number"),
        ("trial.pretrained=3", "trial.pretrained: should be"),
        ("vary.augment_p=[0,1.5]", "vary.augment_p: should be less than or equal to 1"),
        ("vary.augment_p=[]", "vary.augment_p: is empty"),
        ("vary.augment_p.step=1e-12", "at most 10,000 steps"),
        ("budget=30", "budget: should be a time with a unit"),
        ("scheduler=ash", "scheduler: should be 'asha' or 'none'"),
        ("tasks=[acl,", "tasks: cannot read"),
        ("augmentation", "is not key=value"),
        ("data=", "data: has no value"),
        ("trial=3", "trial: should hold settings"),
    ],
)
def test_a_bad_argument_is_named(argument, message, capsys):
    assert main(["search", argument]) == 2
    assert message in capsys.readouterr().err


def test_a_space_file_of_ones_own(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text("\ufeffData: exams.csv\r\nvary:\r\n  lr: [1e-5, 1e-4]\r\ntrial.epochs: 4\r\nscheduler: None")
    loaded, _ = load_config([f"space={file}"])
    assert (loaded.space, loaded.data) == ("mine", str(tmp_path / "exams.csv"))
    assert (loaded.vary, loaded.trial.epochs, loaded.scheduler) == ({"lr": [1e-5, 1e-4]}, 4, "none")
    for text, cause in [("trial: {epoch: 4}", "trial.epoch: unknown"), ("seed: 1\nseed: 2", "duplicate key")]:
        file.write_text(text)
        with pytest.raises(UserError, match=f"mine.yaml.*{cause}"):
            load_config([f"space={file}"])


def test_help_lists_keys_with_their_defaults(capsys):
    assert main(["search", "--help"]) == 0
    assert re.search(r"trial\.lr=0\.0003 +\w", capsys.readouterr().out)


def test_the_plan_has_a_trial_per_value_and_cell_with_the_default_first(phantoms):
    plan = plan_for(phantoms, "per_plane.axial.augment_p=0.2", "per_plane.coronal.slices=2")
    assert [len(part.trials) for part in plan.cells.values()] == [1, 21, 21] * 3
    firsts = [(s.augment_p, s.slices, s.image_size) for s in (part.trials[0].settings for part in plan.cells.values())]
    assert firsts[:3] == [(0.2, None, 24), (0.5, 2, 24), (0.5, None, 24)]


@pytest.mark.parametrize(
    ("argument", "same"),
    [
        ("budget=5m", True), ("resources.cpus=2", True), ("vary.augment_p=[0,1]", True), ("trial.lr=0.1", False),
        ("seed=1", False), ("tasks=[acl]", False), ("scheduler=none", False), ("split.tuning=0.3", False),
    ],
)  # fmt: skip
def test_what_makes_another_run(phantoms, argument, same):
    before, after = (default_folder(describe(plan_for(phantoms, *more))) for more in ([], [argument]))
    assert (before == after) == same


@pytest.mark.parametrize(
    ("machine", "wanted", "trials", "expected"),
    [
        (Machine(8, 0, 2**36), Resources(), 63, Share(1, 0, 8)),
        (Machine(8, 0, 2**36), Resources(), 2, Share(4, 0, 2)),
        (Machine(8, 0, 2**33), Resources(), 63, Share(4, 0, 2)),
        (Machine(16, 2, 2**36), Resources(), 63, Share(4, 1, 2)),
        (Machine(16, 2, 2**36), Resources(gpus=0.25), 63, Share(2, 0.25, 8)),
        (Machine(4, 2, 2**36), Resources(gpus=0.1), 63, Share(1, 0.1, 4)),
        (Machine(4, 2, 2**36), Resources(gpus=0, cpus=2), 63, Share(2, 0, 2)),
    ],
)
def test_sharing_a_machine(machine, wanted, trials, expected):
    assert replace(share_out([machine], wanted, trials, memory=2**31), memory=0) == expected


@pytest.mark.parametrize(
    ("need", "trials", "expected"),
    [
        (0.3, 63, Share(2, 0.3333, 9)),
        (0.01, 63, Share(1, 0.125, 24)),
        (0.01, 5, Share(4, 0.5, 5)),
        (1.2, 63, Share(4, 1, 3)),
    ],
)
def test_gpus_are_shared_by_what_a_trial_needs_and_a_head_without_one_runs_none(need, trials, expected):
    machines = [Machine(4, 0, 2**36), Machine(8, 1, 2**36), Machine(16, 2, 2**36)]
    assert share_out(machines, Resources(), trials, 2**31, need) == expected


def test_trials_that_share_a_card_are_not_each_credited_with_all_of_it(phantoms):
    plan = plan_for(phantoms, "tasks=[acl]", "scheduler=none")
    paces = {work.timed_settings: Pace(3e-3, 1e-3, 1e-3, gpu_share=0.1) for work in plan.workloads}
    one_card, its_quarters, four_cards = (
        Clock(plan, paces, share.slots, share.sharers).search()
        for share in (Share(1, 1, 1), Share(1, 0.25, 4), Share(1, 1, 4))
    )
    assert its_quarters == pytest.approx(one_card) == 4 * four_cards


def test_folds_that_wait_in_host_memory_limit_the_trials_on_a_gpu():
    machines = [Machine(16, 1, 2**35)]
    assert share_out(machines, Resources(), 63, 2**31, gpu_need=0.01).slots > 3
    assert share_out(machines, Resources(), 63, 2**31, gpu_need=0.01, waiting=7 * 2**30).slots == 3


@pytest.mark.parametrize("wanted", [Resources(gpus=0.5), Resources(cpus=9)])
def test_a_request_that_could_never_start_is_refused(wanted):
    with pytest.raises(UserError, match="was asked for"):
        share_out([Machine(8, 0, 2**36)], wanted, 63, 2**31)
