"""What follows from the marks on the settings' fields, and from their defaults."""

import pytest
import yaml

from kneetune.data.framing import Framing
from kneetune.search.config.load import built_in_spaces
from kneetune.trainables.effects import Effect
from kneetune.trainables.settings import Settings, free_settings, listed_settings, settings_that_affect

FRAMING = set(Framing.model_fields)


def test_what_each_setting_affects():
    assert settings_that_affect(Effect.PIXELS) == FRAMING
    assert settings_that_affect(Effect.LAYOUT) == {"network", "slice_input", "sample", "sections"}
    assert settings_that_affect(Effect.PACING) == {"optimizer", "schedule", "warmup_steps"}
    assert settings_that_affect(Effect.COST) == {
        "network", "backbone", "head", "image_size", "unet_depth", "unet_width", "precision", "slice_input",
    }  # fmt: skip
    assert listed_settings() == FRAMING | {"sections", "unet_depth", "unet_width"}


def test_a_new_setting_is_not_sampled_freely_by_oversight():
    assert free_settings() == {
        "optimizer", "lr", "weight_decay", "schedule", "plateau_patience", "plateau_factor", "weight_averaging",
        "pooling", "head_lr_factor", "flip_average", "depth", "pixel_mean", "pixel_deviation", "whole_grade", "rerun",
        "loss", "boundary", "activation", "hidden_activation",
    }  # fmt: skip


def test_each_network_knows_the_settings_of_the_other():
    assert Settings().foreign() == {
        "field_mm", "unet_depth", "unet_width", "loss", "boundary", "activation", "hidden_activation",
    }  # fmt: skip
    assert Settings(network="unet").foreign() == (FRAMING - {"image_size", "field_mm"}) | {
        "backbone", "pretrained", "sample", "sections", "pooling", "pixel_mean", "pixel_deviation", "flip_average",
        "head", "head_lr_factor", "depth", "frozen_share", "join", "whole_grade",
    }  # fmt: skip


def test_the_bare_defaults_are_adamw_with_cosine_decay_and_suit_other_optimizers():
    bare = Settings()
    assert (bare.optimizer, bare.lr, bare.schedule) == ("adamw", 3e-4, "cosine")
    assert bare.weight_decay <= 1e-4  # under sgd or adam it is an L2 penalty
    assert bare.warmup_steps == 0  # on small data a warm-up would take epochs, and delay the first rung


@pytest.mark.parametrize("space", built_in_spaces())
def test_a_built_in_space_states_its_whole_recipe(space):
    """So it stays its paper's when a default improves. The rest fits the data or the machine, or is off."""
    stated = yaml.safe_load(built_in_spaces()[space].read_text())["trial"]
    not_of_the_recipe = FRAMING | {"network", "precision", "pixel_mean", "pixel_deviation", "sections", "join"}
    not_of_the_recipe |= {"whole_grade", "rerun"}
    assert Settings(**stated).recipe().keys() - not_of_the_recipe <= stated.keys()
