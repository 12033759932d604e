"""An image of an exam, held inside a page."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

EXAMS = 4  # that a page shows for each task
SIZE = 256  # pixels a side


@dataclass(frozen=True)
class Picture:
    caption: str
    uri: str

    @classmethod
    def of(cls, caption: str, pixels: np.ndarray) -> "Picture":
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        return cls(caption, f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")
