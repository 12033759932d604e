"""Predict with an exported classifier. It needs no Ray."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneetune.data.exams import Exams
from kneetune.data.mask_reader import Masks
from kneetune.data.readers import read_exams
from kneetune.data.survey import Survey, fingerprint, require_spacing
from kneetune.errors import DamagedFile, UserError, listing, raise_if_any
from kneetune.export.format import REGION
from kneetune.export.model import Destination, ExportedModel
from kneetune.export.read import REMEDY
from kneetune.kinds.classification import Classification
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.kinds.classification.joiner import Joiner
from kneetune.kinds.scores import Scores
from kneetune.kinds.segmentation.model import SegmentationModel
from kneetune.kinds.segmentation.region import crop_to_region
from kneetune.outputs import OutputFolder, csv_text
from kneetune.trainables.tasks.classification.coding import coding_of
from kneetune.trainables.tasks.classification.predictor import Predictor, predict_together

PREDICTIONS = "predictions.csv"
PLANES_COLUMN = "planes"


class Model(ExportedModel):
    """An exported ensemble of classifiers, or one member of it.

    model = kneetune.load("runs/knee/export")
    torn = model.predict("new_exams.csv")["acl"] >= model.thresholds["acl"]
    """

    evaluation_table = PREDICTIONS

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        if not isinstance(self.family, Classification):
            raise UserError(f"{self.path}: is a {self.family.noun}; open it with kneetune.load")
        self.tasks: list[str] = list(self.outcomes)
        # A binary task's threshold, or a graded task's cuts. Classes have None.
        self.thresholds: dict[str, Any] = {task: outcome.threshold for task, outcome in self.outcomes.items()}
        self._codings = {task: coding_of(self.target(task)) for task in self.tasks}
        self._joiners = {task: Joiner(self, task) for task in self.tasks}
        self._roi = self.first.procedure.roi
        self._segmenter = SegmentationModel(self.folder / REGION) if self._roi.segmenter else None
        if self._segmenter and self._segmenter.id != self._roi.segmenter:
            raise DamagedFile(self.folder / REGION, f"it is not the segmenter that was exported, so {REMEDY}")

    def predict(self, data: str | Path) -> pd.DataFrame:
        """Return a row for every exam at `data`, under its id.

        A binary task's column is its probability. For grades or classes, `<task>` is the call and `<task>_<value>`
        each probability. Where exams may lack planes, `planes` names those that each has.
        """
        exams = self.examine_and_warn(read_exams(data, labels=False))
        return self._table(exams, self._probabilities(exams))

    def predict_exam(self, planes: Mapping[str, np.ndarray | None]) -> dict[str, Any]:
        """Return one exam's row of `predict`, given each plane as (slices, rows, columns), or None if it lacks it."""
        exams = self.examine_and_warn(self.one_exam(planes))
        return self._table(exams, self._probabilities(exams)).to_dict("records")[0]

    def examine(self, exams: Exams) -> tuple[Exams, Survey]:
        if self._roi.labels:
            procedure = self.first.procedure
            masks = Masks(exams, self.planes, procedure.mask_axes, procedure.mask_values)
            exams = crop_to_region(exams, self.planes, self._roi, self._segmenter, masks)
        found = self.survey(exams)
        for member in self.members.values():
            if member.trial.crop_mm:
                require_spacing(exams, found, member.cell.planes)
        if not exams.having_any(self.planes).any():
            raise UserError(f"{exams.path}: no exam has any of this model's planes: {', '.join(self.planes)}")
        if not all(joiner.fills_gaps for joiner in self._joiners.values()):
            remedy = "this export needs every plane, and `kneetune select RUN` writes one that does not"
            raise_if_any([f"{problem}; {remedy}" for problem in exams.lacking_images(self.planes)])
        return exams, found

    def destination(self, out: Path, exams: Exams) -> Destination:
        file = out if out.suffix.lower() == ".csv" else out / PREDICTIONS
        return Destination(file.parent, [file.name], f"{file.stem}.unfamiliar.txt")

    def write_predictions(self, exams: Exams, outputs: OutputFolder, destination: Destination) -> str:
        (name,) = destination.names
        outputs.write(name, _as_csv(self._table(exams, self._probabilities(exams))))
        lines = [f"Wrote the probabilities of {len(exams)} exams to {outputs.path / name}"]
        unscored = np.array(exams.ids)[~exams.having_any(self.planes)].tolist()
        incomplete = self._incomplete(exams) - len(unscored)
        if incomplete:
            lines.append(f"{incomplete} of them lack a plane, and were scored from those in the column 'planes'.")
        if unscored:
            lines.append(f"These have none of the model's planes, so their rows are empty:{listing(unscored)}")
        return "\n".join(lines)

    def read_labelled(self, data: str, positive_from: Mapping[str, float]) -> Exams:
        kinds = {task: self.target(task).kind for task in self.tasks}
        exams = read_exams(data, positive_from=self.cuts_with(positive_from), kinds=kinds)
        named = [task for task in self.tasks if task in exams.tasks or task in exams.not_tasks]
        exams.require([*(named or self.tasks), *positive_from])
        return exams.labelled(named)

    def evaluate(self, exams: Exams, groups: np.ndarray, outputs: OutputFolder) -> dict[str, Scores]:
        labels = {task: self._labels(exams, task) for task in self._labelled_tasks(exams)}
        probabilities = self._probabilities(exams)
        outputs.write(self.evaluation_table, _as_csv(self._table(exams, probabilities)))
        scores = {}
        for task, column in labels.items():
            known = ~np.isnan(column)
            calls = Calls(probabilities[task][known], self.thresholds[task])
            scores[task] = Bootstrap.of(self._codings[task], column[known], groups[known]).scores(calls)
        return scores

    def fingerprint(self, exams: Exams, found: Survey) -> str:
        return fingerprint(exams, self._labelled_tasks(exams), found)

    def _labelled_tasks(self, exams: Exams) -> list[str]:
        return [task for task in self.tasks if task in exams.tasks]

    def _labels(self, exams: Exams, task: str) -> np.ndarray:
        """Return a task's labels as this model numbers them, with NaN for each exam that it cannot be scored on."""
        labels = np.where(exams.having_any(self._joiners[task].planes), exams.labels([task])[:, 0], np.nan)
        known = ~np.isnan(labels)
        own = self.target(task).classes
        if own:
            names = np.array(exams.target(task).classes)[labels[known].astype(int)].tolist()
            unknown = sorted(set(names) - set(own))
            if unknown:
                problem = f"'{task}' holds the class '{unknown[0]}', which the model does not know"
                raise UserError(f"{exams.path}: {problem}. It knows: {', '.join(own)}")
            labels[known] = [own.index(name) for name in names]
        if self.target(task).kind == "graded":
            self._require_known_grades(exams, task, labels)
        coding = self._codings[task]
        if not coding.weighted(labels[known]).scorable[0]:
            needed = "both positive and negative exams" if coding.width == 1 else "exams of at least two values"
            raise UserError(f"{exams.path}: '{task}' needs {needed} to be scored")
        return labels

    def _require_known_grades(self, exams: Exams, task: str, labels: np.ndarray) -> None:
        """Raise for a grade off the model's scale, which is most often a code, or a scale that starts elsewhere."""
        lowest, *_, highest = self.target(task).grades
        outside = np.flatnonzero((labels < lowest) | (labels > highest))
        if len(outside):
            cells = [f"{exams.ids[row]} has {labels[row]:g}" for row in outside]
            raise UserError(
                f"{exams.path}: the model grades '{task}' from {lowest} to {highest}. Recode these exams to that "
                f"scale, or leave their cells empty:{listing(cells)}"
            )

    def _incomplete(self, exams: Exams) -> int:
        return int(np.any([~exams.having(plane) for plane in self.planes], axis=0).sum())

    @cached_property
    def _predictors(self) -> dict[str, Predictor]:
        return {
            name: self.load_member(member, partial(Predictor, member.cell, member.trial, member.targets))
            for name, member in self.members.items()
        }

    def _probabilities(self, exams: Exams) -> dict[str, np.ndarray]:
        """Return each task's probabilities (exams, outputs), with NaN for an exam that has none of its planes."""
        by_task: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # and then by member
        for name, outputs in self._member_outputs(exams).items():
            for task, head in self._predictors[name].heads.by_task.items():
                by_task[task][name] = outputs[:, head.outputs]
        return {task: joiner(by_task[task]) for task, joiner in self._joiners.items()}

    def _member_outputs(self, exams: Exams) -> dict[str, np.ndarray]:
        """Return each member's probabilities (exams, outputs), with NaN for an exam that has none of its planes."""
        outputs = {}
        by_view: dict[Any, dict[str, Predictor]] = defaultdict(dict)
        for name, predictor in self._predictors.items():
            outputs[name] = np.full((len(exams), len(predictor.heads.output_names)), np.nan)
            by_view[predictor.view][name] = predictor
        for (planes, _), predictors in by_view.items():
            rows = np.flatnonzero(exams.having_any(planes))
            if len(rows):
                found = predict_together(list(predictors.values()), [exams.rows[row] for row in rows])
                for name, values in zip(predictors, found, strict=True):
                    outputs[name][rows] = values
        return outputs

    def _table(self, exams: Exams, probabilities: Mapping[str, np.ndarray]) -> pd.DataFrame:
        ids = pd.Index(exams.ids, name="id")
        parts = []
        for task, coding in self._codings.items():
            given = Calls(probabilities[task]).given
            part = pd.DataFrame(coding.columns(task, probabilities[task][given], self.thresholds[task]), ids[given])
            if not given.all():  # a grade stays a whole number beside an empty cell
                part = part.astype(dict.fromkeys(part.select_dtypes("integer"), "Int64")).reindex(ids)
            parts.append(part)
        if self._incomplete(exams) or any(joiner.expects_gaps for joiner in self._joiners.values()):
            used = ["+".join(plane for plane in self.planes if plane in exam.images) for exam in exams.rows]
            parts.append(pd.DataFrame({PLANES_COLUMN: used}, ids))
        return pd.concat(parts, axis=1)


def _as_csv(table: pd.DataFrame) -> str:
    return csv_text(["id", *table.columns], table.astype(object).where(table.notna(), None).itertuples())
