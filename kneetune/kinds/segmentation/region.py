"""The keys `roi.*`: find the chosen labels by a given mask or an exported segmenter, and crop round them."""

import threading
from collections.abc import Sequence

import numpy as np

from kneetune.data.exams import Exam, Exams, Stack
from kneetune.data.mask_reader import Masks
from kneetune.data.region import Finder, crop_exams
from kneetune.data.survey import stamp_of
from kneetune.errors import UserError, raise_if_any, suggest
from kneetune.kinds.segmentation.model import SegmentationModel
from kneetune.search.config.schema import Region


def crop_to_region(
    exams: Exams, planes: Sequence[str], roi: Region, segmenter: SegmentationModel | None, masks: Masks
) -> Exams:
    """Crop each exam round the region's labels. Where there is no segmenter to find them, `masks` has them."""
    exams.require(planes=[plane for plane in planes if plane not in exams.empty_planes])
    if segmenter:
        finder = _by_segmenter(exams, segmenter)
        named = segmenter.labels
    else:
        lacking = (exam.id for exam in exams.rows if not exam.mask)
        raise_if_any([f"{exams.path}: the exam '{id}' has no mask for roi.labels to be found in" for id in lacking])
        finder = Finder(lambda exam, plane, image: image.grid.to_stored(masks.load(exam, plane, image)), masks.stamp)
        named = {name: value for value, name in (exams.mask_names or {}).items() if value}
    values = _values(roi.labels or [], named)
    return crop_exams(exams, planes, finder, values, roi.size)


def _values(labels: Sequence[str], named: dict[str, int]) -> list[int]:
    """Return the values of labels that are given by name or by value. With no names declared, any value will do."""
    known = {name.lower(): value for name, value in named.items()}
    known |= {str(value): value for value in named.values() or range(1, 256)}
    for label in labels:
        if label not in known:
            raise UserError(f"roi.labels: there is no label '{label}'. {suggest(label, known) if named else ''}")
    return sorted({known[label] for label in labels})


def _by_segmenter(exams: Exams, segmenter: SegmentationModel) -> Finder:
    segmenter.survey(exams)
    one_at_a_time = threading.Lock()  # exams are read in threads, and a GPU has room for one
    recipes = [member.trial.recipe() for member in segmenter.members.values()]

    def find(exam: Exam, plane: str, image: Stack) -> np.ndarray:
        read = [exam.images.get(own_plane) for own_plane in segmenter.planes]
        if not all(source and source.name == exam.images[plane].name for source in read):
            raise ValueError(f"roi.segmenter reads {', '.join(segmenter.planes)}, and '{plane}' is another image")
        with one_at_a_time:
            return segmenter.segment(exam)[0]

    def stamp(exam: Exam, plane: str) -> object:
        stamps = [stamp_of(exam.images[p]) if p in exam.images else None for p in segmenter.planes]
        return [*stamps, exam.images[plane].name, segmenter.id, recipes] if all(stamps) else None

    return Finder(find, stamp)
