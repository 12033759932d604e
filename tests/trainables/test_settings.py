"""What follows from the marks on the settings' fields."""

from kneetune.data.framing import Framing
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
        "pooling", "head_lr_factor", "flip_average", "depth", "pixel_mean", "pixel_deviation",
        "loss", "boundary", "activation", "hidden_activation",
    }  # fmt: skip


def test_each_network_knows_the_settings_of_the_other():
    assert Settings().foreign() == {
        "field_mm", "unet_depth", "unet_width", "loss", "boundary", "activation", "hidden_activation",
    }  # fmt: skip
    assert Settings(network="unet").foreign() == (FRAMING - {"image_size", "field_mm"}) | {
        "backbone", "pretrained", "sample", "sections", "pooling", "pixel_mean", "pixel_deviation", "flip_average",
        "head", "head_lr_factor", "depth", "frozen_share", "join",
    }  # fmt: skip
