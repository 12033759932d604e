"""The base of every validated record: configs, run files and export files."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

# Annotating a field with this makes its text lower-case.
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class Strict(BaseModel):
    """An immutable record that refuses unknown keys, loose types and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)
