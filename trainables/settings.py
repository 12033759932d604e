"""What defines a trial. Light to import, so that a config error is reported at once."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from trainables.files import digest

AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Metric = Literal[
    "auc", "accuracy", "sensitivity", "specificity", "precision", "f1", "mcc", "kappa",
    "kappa_50", "kappa_60", "kappa_70", "kappa_80", "kappa_90", "brier", "log_loss", "ece",
]  # fmt: skip


class Strict(BaseModel):
    """An immutable record that refuses unknown keys, loose types and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Framing(Strict):
    """The settings that decide how a stored stack is prepared. Trials that agree on them share a cache entry."""

    image_size: Annotated[int, Field(ge=16, le=1024)] | None = Field(
        None, description="pixels a side; null: the data's own size, at most 256"
    )
    slices: Annotated[int, Field(ge=1, le=512)] | None = Field(
        None, description="interpolate each exam to this many slices; null: keep its own"
    )
    centre_slices: Annotated[int, Field(ge=1)] | None = Field(
        None, description="keep at most this many central slices, before interpolating; null: all"
    )
    centre_crop: float = Field(1.0, ge=0.1, le=1, description="the central share of each side that is kept")
    crop_mm: Annotated[float, Field(gt=0)] | None = Field(
        None, description="keep a central square of this many millimetres, padded where the image is smaller"
    )

    def framing(self) -> "Framing":
        return Framing(**{key: getattr(self, key) for key in Framing.model_fields})


class Settings(Framing):
    """The training recipe: the `trial.*` keys. A null is filled in from the training exams."""

    backbone: Annotated[str, AnyCase] = Field("resnet18.tv_in1k", description="a timm model name")
    pretrained: bool | str = Field(True, description="true, false, or the path of a weights file")
    pooling: Annotated[Literal["logit_max", "feature_max"], AnyCase] = Field(
        "logit_max", description="how slices become an exam's score: logit_max or feature_max"
    )
    batch_size: Annotated[int, Field(ge=1, le=4096)] | None = Field(
        None, description="exams a step; null: 1, or enough thin exams to make 16 slices"
    )
    epochs: int = Field(20, ge=1, le=1000, description="passes over the training split")
    optimizer: Annotated[Literal["adam", "adamw", "sgd"], AnyCase] = Field(
        "adam", description="adam, adamw, or sgd with momentum 0.9"
    )
    lr: float = Field(1e-5, gt=0, description="the highest learning rate")
    weight_decay: float = Field(0.1, ge=0, description="an L2 penalty; for adamw, decoupled decay")
    schedule: Annotated[Literal["plateau", "cosine"], AnyCase] = Field(
        "plateau", description="how lr falls: plateau, or cosine to 0"
    )
    warmup_steps: int = Field(0, ge=0, description="steps over which lr first rises in a line")
    plateau_patience: int = Field(3, ge=0, description="epochs without a lower tuning loss before lr drops")
    plateau_factor: float = Field(0.3, gt=0, lt=1, description="what lr is then multiplied by")
    augment_p: float = Field(0.5, ge=0, le=1, description="probability of each augmentation stage")
    precision: Annotated[Literal["auto", "float32"], AnyCase] = Field(
        "auto", description="auto: mixed precision where the hardware has it; or float32"
    )


class Cell(Strict):
    """What one network sees and predicts."""

    tasks: tuple[str, ...] = Field(strict=False, min_length=1)
    planes: tuple[str, ...] = Field(strict=False, min_length=1)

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
    """Settings at their default are left out, so that adding a setting changes no existing key."""
    return digest(cell.model_dump(), settings.model_dump(exclude_defaults=True))[:10]


class TrialSpec(Strict):
    """All that a worker needs to train one trial. Data and weights are named by cache entry."""

    cell: Cell
    settings: Settings
    seed: int
    repeats: int
    objective: Metric
    views: tuple[str, ...]  # a plane each
    targets: str
    weights: str | None

    @property
    def key(self) -> str:
        return trial_key(self.cell, self.settings)

    def seed_for(self, *purpose: object) -> int:
        return int(digest(self.key, self.seed, *purpose), 16) >> 1
