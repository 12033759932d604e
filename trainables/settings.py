"""The settings that define a trial. This module is light to import, so that a config error is reported at once."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from kneetune.data.framing import Framing
from kneetune.strict import AnyCase
from kneetune.trainables.effects import Effect, Only

Capitals = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
Depth = Literal["B5", "B4-B5", "B3-B5", "B2-B5", "B1-B5"]
Augmentation = Literal["full", "reduced", "geometric", "mild", "affine", "flip"]
Activation = Literal["none", "relu", "sigmoid", "softmax", "sigmoid_everywhere", "softmax_everywhere"]
MaskLoss = Literal["cross_entropy", "dice", "focal", "dice_cross_entropy"]

NETWORK_SETTINGS = ("backbone", "unet_depth", "unet_width")

# `kneetune.data` knows nothing of networks, so the fields that come from its `Framing` get their marks here.
FRAMING_MARKS: dict[str, list[Effect | Only]] = {
    **{name: [Effect.PIXELS, Only.CLASSIFIER] for name in Framing.model_fields},
    "image_size": [Effect.PIXELS, Effect.COST],
    "field_mm": [Effect.PIXELS, Only.UNET],
}


class Settings(Framing):
    """The training recipe: the `trial.*` keys. The plan fills in each null that stands for an automatic value."""

    network: Annotated[Literal["classifier", "unet"], AnyCase, Effect.LAYOUT, Effect.COST] = Field(
        "classifier", description="classifier, or unet to segment"
    )
    slice_input: Annotated[Literal["single", "adjacent", "stacked"], AnyCase, Effect.LAYOUT, Effect.COST] = Field(
        "single", description="an image's channels: a single slice, three adjacent ones, or all slices stacked"
    )
    batch_size: Annotated[int | None, Effect.BATCHES] = Field(
        None, ge=1, le=4096, description="samples a step; null: 1, or enough thin ones to make 16 images"
    )
    epochs: Annotated[int, Effect.RUNGS] = Field(20, ge=1, le=1000, description="passes over the training split")
    optimizer: Annotated[Literal["adam", "adamw", "sgd", "rmsprop"], AnyCase, Effect.PACING] = Field(
        "adamw", description="adam, adamw, rmsprop, or sgd with momentum 0.9"
    )
    lr: float = Field(3e-4, gt=0, description="the highest learning rate")
    # The default is small enough to serve as an L2 penalty too, for a user who changes only the optimizer.
    weight_decay: float = Field(1e-4, ge=0, description="an L2 penalty; for adamw, decoupled decay")
    schedule: Annotated[Literal["plateau", "cosine", "constant"], AnyCase, Effect.PACING] = Field(
        "cosine", description="how lr falls: plateau, cosine to 0, or constant"
    )
    warmup_steps: Annotated[int, Effect.PACING, Effect.RUNGS] = Field(
        0, ge=0, description="steps over which lr first rises in a line"
    )
    plateau_patience: int = Field(3, ge=0, description="epochs without a lower tuning loss before lr drops")
    plateau_factor: float = Field(0.3, gt=0, lt=1, description="what lr is then multiplied by")
    weight_averaging: float = Field(
        0.0, ge=0, description="score and export a moving average of the weights over this many epochs; 0: off"
    )
    augmentation: Annotated[Augmentation, AnyCase, Effect.BATCHES] = Field(
        "full",
        description="full, reduced, geometric (rotate, shift, flip), mild (less; zoom), affine (no flip) or flip",
    )
    augment_p: Annotated[float, Effect.BATCHES] = Field(
        0.5, ge=0, le=1, description="probability of each augmentation stage"
    )
    precision: Annotated[Literal["auto", "float32"], AnyCase, Effect.COST] = Field(
        "auto", description="auto: mixed precision where the hardware has it; or float32"
    )
    rerun: int = Field(0, ge=0, description="another number trains the same config under other seeds")

    backbone: Annotated[str, AnyCase, Only.CLASSIFIER, Effect.COST, Effect.START] = Field(
        "resnet18.tv_in1k", description="a timm model name, or alexnet"
    )
    pretrained: Annotated[bool | str, Only.CLASSIFIER, Effect.START] = Field(
        True, description="true, false, or the path of a weights file"
    )
    sample: Annotated[Literal["exam", "slice"], AnyCase, Only.CLASSIFIER, Effect.LAYOUT] = Field(
        "exam", description="what is trained on: an exam, or each slice with its exam's label"
    )
    sections: Annotated[int, Only.CLASSIFIER, Effect.LAYOUT] = Field(
        1, ge=1, le=64, description="read an exam as this many interleaved sections, averaged"
    )
    pooling: Annotated[Literal["logit_max", "feature_max", "attention"], AnyCase, Only.CLASSIFIER] = Field(
        "logit_max", description="how slices become an exam's score: logit_max, feature_max or attention"
    )
    pixel_mean: Annotated[float | None, Only.CLASSIFIER] = Field(
        None, ge=0, le=1, description="subtracted from pixels of 0 to 1; null: what the backbone's weights expect"
    )
    pixel_deviation: Annotated[float | None, Only.CLASSIFIER] = Field(
        None, gt=0, le=1, description="what they are then divided by; null: what the backbone's weights expect"
    )
    flip_average: Annotated[bool, Only.CLASSIFIER] = Field(
        False, description="predict from the mean logit of an image and its mirror image"
    )
    whole_grade: Annotated[bool, Only.CLASSIFIER] = Field(
        True, description="a task that positive_from cuts from a grade trains on every threshold of that grade"
    )
    head: Annotated[Literal["linear", "mlp"], AnyCase, Only.CLASSIFIER, Effect.COST] = Field(
        "linear", description="linear, or mlp: 1024, 1024, dropout 0.1"
    )
    head_lr_factor: Annotated[float, Only.CLASSIFIER] = Field(
        1.0, gt=0, description="the head's rate, as a multiple of lr"
    )
    depth: Annotated[Depth, Capitals, Only.CLASSIFIER] = Field(
        "B1-B5", description="the blocks that train: B5 (the head), B4-B5, B3-B5, B2-B5 or B1-B5"
    )
    frozen_share: Annotated[float, Only.CLASSIFIER, Effect.RUNGS] = Field(
        0.0, ge=0, lt=1, description="the share of the epochs that first train the head alone"
    )
    join: Annotated[Literal["none", "planes", "planes_and_tasks"], AnyCase, Only.CLASSIFIER, Effect.START] = Field(
        "none", description="one network for all planes, or for all planes_and_tasks; or none"
    )

    unet_depth: Annotated[int, Only.UNET, Effect.COST] = Field(
        7, ge=1, le=8, description="the U-Net's levels; fewer where the image is too small"
    )
    unet_width: Annotated[int, Only.UNET, Effect.COST] = Field(
        16, ge=2, le=128, description="its first level's channels, doubled at each level"
    )
    loss: Annotated[MaskLoss, AnyCase, Only.UNET] = Field(
        "cross_entropy", description="cross_entropy, dice, focal or dice_cross_entropy"
    )
    boundary: Annotated[bool, Only.UNET] = Field(False, description="weigh pixels near a label's boundary more")
    activation: Annotated[Activation, AnyCase, Only.UNET] = Field(
        "softmax", description="at the last layer: none, relu, sigmoid, softmax; or sigmoid_ or softmax_everywhere"
    )
    hidden_activation: Annotated[Literal["relu", "leaky_relu"], AnyCase, Only.UNET] = Field(
        "relu", description="at the other layers: relu or leaky_relu"
    )

    @property
    def by_slice(self) -> bool:
        """Whether each slice is a sample of its own. It always is for a network that has no choice of `sample`."""
        return self.sample == "slice" or not self.applies("sample")

    @property
    def frozen_epochs(self) -> int:
        """How many epochs train the head alone, before the blocks of `depth` join in."""
        return int(self.frozen_share * self.epochs + 1e-9)  # 0.29 * 100 is a little under 29

    def first_stage(self) -> "Settings":
        """Return the recipe of the frozen epochs. Trials that agree on it need to train those only once."""
        return self.model_copy(update={"depth": "B5"}) if self.frozen_epochs else self

    def config(self) -> "Settings":
        """Return the recipe of its first training, which all its reruns have in common."""
        return self.model_copy(update={"rerun": 0}) if self.rerun else self

    def network_name(self) -> tuple[Any, ...]:
        """Return a value that is equal for recipes that build the same network, whatever its inputs are."""
        return tuple(getattr(self, name) for name in NETWORK_SETTINGS)

    def channels(self, planes: int) -> int:
        """Return how many channels an image has, in a cell with this many planes."""
        if self.slice_input == "stacked":
            return (self.slices or self.centre_slices or 1) * planes
        return 3 if self.slice_input == "adjacent" else 1

    def applies(self, name: str) -> bool:
        """Return whether this recipe's network has any use for a setting."""
        return name not in _foreign_to(self.network)

    def foreign(self) -> set[str]:
        """Return the names of the settings that apply only to other networks."""
        return set(_foreign_to(self.network))

    def idle(self) -> set[str]:
        """Return the names of the settings that the others leave without effect."""
        idle = self.foreign()
        if self.schedule != "plateau":
            idle |= {"plateau_patience", "plateau_factor"}
        if self.augment_p == 0:
            idle.add("augmentation")
        if self.by_slice or self.slice_input == "stacked":  # a sample is then one image
            idle |= {"pooling", "sections"}
        if self.centre_slices is None:
            idle.add("pad_slices")
        if self.activation.endswith("everywhere"):
            idle.add("hidden_activation")
        return idle

    def recipe(self) -> dict[str, Any]:
        """Return the values of the settings that apply to this recipe's network."""
        return self.model_dump(exclude=self.foreign())


def settings_that_affect(*effects: Effect) -> set[str]:
    """Return the names of the settings that have any of these effects."""
    return {name for name in Settings.model_fields if any(effect in _marks(name) for effect in effects)}


def free_settings() -> set[str]:
    """Return the names of the settings that change neither what must be prepared nor where the rungs may lie."""
    planned = [effect for effect in Effect if effect is not Effect.PACING]
    return Settings.model_fields.keys() - settings_that_affect(*planned)


def listed_settings() -> set[str]:
    """Return the names of the settings that cannot be drawn from a range, since each value is prepared beforehand."""
    shaping = settings_that_affect(Effect.LAYOUT, Effect.COST)
    numbers = {name for name in shaping if Settings.model_fields[name].annotation is int}
    return settings_that_affect(Effect.PIXELS) | numbers


def _marks(name: str) -> list[Any]:
    return FRAMING_MARKS.get(name, Settings.model_fields[name].metadata)


@cache
def _foreign_to(network: str) -> frozenset[str]:
    others = [only for only in Only if only.value != network]
    return frozenset(name for name in Settings.model_fields if any(only in _marks(name) for only in others))
