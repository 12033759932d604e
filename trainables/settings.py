"""What defines a trial. Light to import, so that a config error is reported at once."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from kneetune.data.framing import Framing
from kneetune.files import digest
from kneetune.kinds import KINDS, Metric
from kneetune.kinds.kind import TaskKind
from kneetune.strict import AnyCase, Strict

Capitals = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
Depth = Literal["B5", "B4-B5", "B3-B5", "B2-B5", "B1-B5"]
Activation = Literal["none", "relu", "sigmoid", "softmax", "sigmoid_everywhere", "softmax_everywhere"]


class Training(Strict):
    """The settings of every kind of network."""

    network: Annotated[Literal["classifier", "unet"], AnyCase] = Field(
        "classifier", description="classifier, or unet to segment"
    )
    slice_input: Annotated[Literal["single", "adjacent", "stacked"], AnyCase] = Field(
        "single", description="an image's channels: a single slice, three adjacent ones, or all slices stacked"
    )
    batch_size: Annotated[int, Field(ge=1, le=4096)] | None = Field(
        None, description="samples a step; null: 1, or enough thin ones to make 16 images"
    )
    epochs: int = Field(20, ge=1, le=1000, description="passes over the training split")
    optimizer: Annotated[Literal["adam", "adamw", "sgd", "rmsprop"], AnyCase] = Field(
        "adam", description="adam, adamw, rmsprop, or sgd with momentum 0.9"
    )
    lr: float = Field(1e-5, gt=0, description="the highest learning rate")
    weight_decay: float = Field(0.1, ge=0, description="an L2 penalty; for adamw, decoupled decay")
    schedule: Annotated[Literal["plateau", "cosine", "constant"], AnyCase] = Field(
        "plateau", description="how lr falls: plateau, cosine to 0, or constant"
    )
    warmup_steps: int = Field(0, ge=0, description="steps over which lr first rises in a line")
    plateau_patience: int = Field(3, ge=0, description="epochs without a lower tuning loss before lr drops")
    plateau_factor: float = Field(0.3, gt=0, lt=1, description="what lr is then multiplied by")
    weight_averaging: float = Field(
        0, ge=0, description="score and export a moving average of the weights over this many epochs; 0: off"
    )
    augmentation: Annotated[Literal["full", "reduced", "geometric", "flip"], AnyCase] = Field(
        "full", description="the policy: full, reduced, geometric (rotate, shift, flip) or flip"
    )
    augment_p: float = Field(0.5, ge=0, le=1, description="probability of each augmentation stage")
    precision: Annotated[Literal["auto", "float32"], AnyCase] = Field(
        "auto", description="auto: mixed precision where the hardware has it; or float32"
    )


class Classifying(Strict):
    backbone: Annotated[str, AnyCase] = Field("resnet18.tv_in1k", description="a timm model name, or alexnet")
    pretrained: bool | str = Field(True, description="true, false, or the path of a weights file")
    sample: Annotated[Literal["exam", "slice"], AnyCase] = Field(
        "exam", description="what is trained on: an exam, or each slice with its exam's label"
    )
    sections: int = Field(1, ge=1, le=64, description="read an exam as this many interleaved sections, averaged")
    pooling: Annotated[Literal["logit_max", "feature_max", "attention"], AnyCase] = Field(
        "logit_max", description="how slices become an exam's score: logit_max, feature_max or attention"
    )
    pixel_mean: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="subtracted from pixels of 0 to 1; null: what the backbone's weights expect"
    )
    pixel_deviation: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="what they are then divided by; null: what the backbone's weights expect"
    )
    flip_average: bool = Field(False, description="predict from the mean logit of an image and its mirror image")
    head: Annotated[Literal["linear", "mlp"], AnyCase] = Field(
        "linear", description="linear, or mlp: 1024, 1024, dropout 0.1"
    )
    head_lr_factor: float = Field(1.0, gt=0, description="the head's rate, as a multiple of lr")
    depth: Annotated[Depth, Capitals] = Field(
        "B1-B5", description="the blocks that train: B5 (the head), B4-B5, B3-B5, B2-B5 or B1-B5"
    )
    frozen_share: float = Field(0, ge=0, lt=1, description="the share of the epochs that first train the head alone")
    join: Annotated[Literal["none", "planes", "planes_and_tasks"], AnyCase] = Field(
        "none", description="one network for all planes, or for all planes_and_tasks; or none"
    )


class Segmenting(Strict):
    unet_depth: int = Field(7, ge=1, le=8, description="the U-Net's levels; fewer where the image is too small")
    unet_width: int = Field(16, ge=2, le=128, description="its first level's channels, doubled at each level")
    loss: Annotated[Literal["cross_entropy", "dice", "focal", "dice_cross_entropy"], AnyCase] = Field(
        "cross_entropy", description="cross_entropy, dice, focal or dice_cross_entropy"
    )
    boundary: bool = Field(False, description="weigh pixels near a label's boundary more")
    activation: Annotated[Activation, AnyCase] = Field(
        "softmax", description="at the last layer: none, relu, sigmoid, softmax; or sigmoid_ or softmax_everywhere"
    )
    hidden_activation: Annotated[Literal["relu", "leaky_relu"], AnyCase] = Field(
        "relu", description="at the other layers: relu or leaky_relu"
    )


class Settings(Segmenting, Classifying, Training, Framing):
    """The training recipe: the `trial.*` keys. A null is filled in from the training exams."""

    @property
    def segments(self) -> bool:
        return self.network == "unet"

    @property
    def by_slice(self) -> bool:
        return self.segments or self.sample == "slice"

    @property
    def frozen_epochs(self) -> int:
        return int(self.frozen_share * self.epochs + 1e-9)

    def first_stage(self) -> "Settings":
        """The recipe of the frozen epochs. Trials that agree on it need train those only once."""
        return self.model_copy(update={"depth": "B5"}) if self.frozen_epochs else self

    def channels(self, planes: int) -> int:
        if self.slice_input == "stacked":
            return (self.slices or self.centre_slices or 1) * planes
        return 3 if self.slice_input == "adjacent" else 1

    def foreign(self) -> set[str]:
        """The settings of the other kind of network."""
        if self.segments:
            return {*Classifying.model_fields, *Framing.model_fields} - {"image_size", "field_mm"}
        return {*Segmenting.model_fields, "field_mm"}

    def idle(self) -> set[str]:
        """The settings that the others leave without effect."""
        conditions = {
            ("plateau_patience", "plateau_factor"): self.schedule != "plateau",
            ("augmentation",): self.augment_p == 0,
            ("pooling", "sections"): self.by_slice or self.slice_input == "stacked",
            ("pad_slices",): self.centre_slices is None,
            ("hidden_activation",): self.activation.endswith("everywhere"),
        }
        return self.foreign().union(*(keys for keys, idle in conditions.items() if idle))

    def recipe(self) -> dict[str, Any]:
        return self.model_dump(exclude=self.foreign())


def _known_kind(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"should be one of {', '.join(KINDS)}")
    return name


class Cell(Strict):
    """What one network sees and predicts."""

    tasks: tuple[str, ...] = Field(strict=False, min_length=1)
    planes: tuple[str, ...] = Field(strict=False, min_length=1)
    kind: Annotated[str, AfterValidator(_known_kind)]  # the name of its tasks' kind

    @property
    def task_kind(self) -> TaskKind:
        return KINDS[self.kind]

    @property
    def task(self) -> str:
        return "+".join(self.tasks)

    @property
    def plane(self) -> str:
        return "+".join(self.planes)

    @property
    def name(self) -> str:
        """`<task>-<plane>`, safe as a file name."""
        plain = f"{self.task}-{self.plane}"
        safe = "".join(c if c.isalnum() or c in "+-_" else "_" for c in plain)[:80]
        clear = safe == plain and safe[0].isalnum() and "-" not in self.task
        return safe if clear else f"_{safe}_{digest(self.tasks, self.planes)[:6]}"


def trial_key(cell: Cell, settings: Settings) -> str:
    return digest(cell.model_dump(), settings.recipe())[:10]


class TrialSpec(Strict):
    """All that a worker needs to train one trial. Data and weights are named by cache entry."""

    key: str  # names the trial's folder. No random draw depends on it
    cell: Cell
    settings: Settings
    seed: int
    repeats: int
    objective: Metric
    views: tuple[str, ...]  # a plane each
    targets: str
    weights: str | None
    masks: str | None = None
    rungs: tuple[int, ...] = ()  # the epochs at which it will be judged

    @property
    def entries(self) -> list[str]:
        return [name for name in (*self.views, self.targets, self.weights, self.masks) if name]

    def seed_for(self, *purpose: object, epoch: int = 0) -> int:
        """A shared first stage draws the same numbers in every trial that shares it."""
        shared = epoch <= self.settings.frozen_epochs
        key = trial_key(self.cell, self.settings.first_stage() if shared else self.settings)
        return int(digest(key, self.seed, *purpose, *([epoch] if epoch else [])), 16) >> 1
