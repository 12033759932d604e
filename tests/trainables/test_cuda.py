"""What only a GPU can show. None of it needs Ray."""

import numpy as np
import pytest
import torch

from kneetune.trainables.device import Device
from kneetune.trainables.probe import pace
from kneetune.trainables.results import WEIGHTS
from kneetune.trainables.trial import Trial
from tests.support import ONE_TRIAL, ONE_UNET, UNET, plan_for, specs_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
JOINT = ["slice_input=adjacent", "pooling=attention", "weight_averaging=1", "flip_average=true", "depth=B3-B5"]


@pytest.mark.parametrize("kind", ["classifier", "unet"])
def test_weights_trained_on_a_gpu_score_alike_there_and_on_a_cpu(kind, phantoms, volumes, tmp_path):
    if kind == "unet":
        (spec,) = specs_for(volumes, *UNET, *ONE_UNET, "planes=[sagittal]", "trial.loss=dice_cross_entropy")
    else:
        (spec,) = specs_for(phantoms, *ONE_TRIAL, *(f"trial.{setting}" for setting in JOINT))
    trial = Trial(spec, Device.find())
    assert not any(trial.step().figures.diverged for _ in range(2))
    trial.save(tmp_path)
    score = spec.cell.task_family.training.score
    on_gpu, on_cpu = (score([(spec, tmp_path / WEIGHTS)], trial.held_out, gpu) for gpu in (True, False))
    bounded = ~on_cpu["output"].str.startswith(("assd", "hd95"))
    np.testing.assert_allclose(on_gpu["value"][bounded], on_cpu["value"][bounded], atol=0.01)


def test_a_larger_batch_is_measured_to_need_more_of_the_card(phantoms):
    def share(batch_size):
        (work,) = plan_for(phantoms, *ONE_TRIAL, "trial.image_size=256", f"trial.batch_size={batch_size}").workloads
        return pace(work, gpu=True).gpu_share

    assert 0 < share(1) < share(32) < 1
