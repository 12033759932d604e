"""A *framing* is the settings that decide how a stored stack is prepared. This module is light to import."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from kneetune.strict import Strict


def parse_ranges(text: str) -> tuple[list[tuple[int, int]], int]:
    """Read `31-70+91-110/160` as the first and last slice of each range, counted from 1, and the slices in all."""
    match = re.fullmatch(r"(\d+-\d+(?:\+\d+-\d+)*)/(\d+)", text.replace(" ", ""))
    if match:
        ranges = [(int(first), int(last)) for first, last in re.findall(r"(\d+)-(\d+)", match[1])]
        out_of = int(match[2])
        if all(1 <= first <= last <= out_of for first, last in ranges):
            return ranges, out_of
    raise ValueError("should be ranges of slices and the count that they are out of, as in 31-70+91-110/160")


def _checked_ranges(text: str) -> str:
    parse_ranges(text)
    return text.replace(" ", "")


class Framing(Strict):
    """The settings that decide how a stored stack is prepared. Trials that agree on them share a cache entry."""

    image_size: Annotated[int, Field(ge=16, le=1024)] | None = Field(
        None, description="pixels a side; null: the data's own size, at most 256 (512 for a U-Net)"
    )
    slices: Annotated[int, Field(ge=1, le=512)] | None = Field(
        None, description="interpolate each exam to this many slices; null: keep its own"
    )
    slice_ranges: Annotated[str, AfterValidator(_checked_ranges)] | None = Field(
        None, description="keep these slices, as in 31-70+91-110/160, scaled to each exam's count; null: all"
    )
    centre_slices: Annotated[int, Field(ge=1, le=10_000)] | None = Field(
        None, description="keep at most this many central slices, before interpolating; null: all"
    )
    pad_slices: bool = Field(False, description="add black slices to an exam with fewer than centre_slices")
    centre_crop: float = Field(1.0, ge=0.1, le=1, description="the central share of each side that is kept")
    crop_mm: Annotated[float, Field(gt=0)] | None = Field(
        None, description="keep a central square of this many millimetres, padded where the image is smaller"
    )
    field_mm: Annotated[float, Field(gt=0)] | None = Field(
        None, description="U-Net: the millimetres that image_size spans; null: the widest training exam's"
    )

    def framing(self) -> "Framing":
        """Return these settings alone, without those that a subclass adds."""
        return Framing(**{key: getattr(self, key) for key in Framing.model_fields})
