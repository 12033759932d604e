"""Open an export's files, and check them. No code from the export is ever run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from kneetune.data.targets import LabelKindName, Target
from kneetune.errors import DamagedFile, UserError
from kneetune.export.format import ENSEMBLE, REGION, CheckedFile, EnsembleFile, MemberFile, Outcome, Preprocessing
from kneetune.export.migration import upgrade_export_file
from kneetune.files import file_digest, read_text
from kneetune.kinds.family import Family
from kneetune.runs.description import VERSION
from kneetune.search.config.parse import MAX_YAML_BYTES, validate

REMEDY = "copy the export again, or write it again with `kneetune select RUN`"


class Export:
    """An exported ensemble, or one member of it.

    `path` is the export's folder, the run folder that holds it, its `ensemble.yaml`, or one member's YAML.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = _top_file(Path(path).expanduser())
        self.folder = self.path.parent
        top = _read(self.path)
        self.demo = top.demo
        self.id = top.id
        self.ensemble: EnsembleFile | None
        self.members: dict[str, MemberFile]  # by file name
        self.outcomes: dict[str, Outcome]  # by task
        if isinstance(top, EnsembleFile):
            self.ensemble = top
            self.members = self._read_members(top)
            self.outcomes = {task: joining.scores for task, joining in top.tasks.items()}
        else:
            self.ensemble = None
            self.members = {self.path.name: top}
            self.outcomes = top.scores

        members = list(self.members.values())
        if len({(member.cell.family, str(member.labels), str(member.procedure.roi)) for member in members}) > 1:
            raise UserError(f"{self.path}: its networks differ in their family, labels or region of interest")
        self.first = members[0]  # for what all have in common
        self.family: Family = self.first.cell.task_family
        self.planes: list[str] = sorted({plane for member in members for plane in member.cell.planes})
        self.trained_on = {plane: known for member in members for plane, known in member.trained_on.items()}

    @property
    def positive_from(self) -> dict[str, float]:
        """The grade from which each task that was cut from one is positive."""
        return {
            task: grade
            for member in self.members.values()
            for task, grade in member.procedure.positive_from.items()
            if task in self.outcomes
        }

    def cuts_with(self, typed: Mapping[str, float]) -> dict[str, float]:
        """Return `positive_from` with the keys that were typed. Those can move a cut, but not make a task binary."""
        for task in typed:
            if task in self.kinds:
                raise UserError(
                    f"positive_from.{task}: this model was not trained on '{task}' as a yes or no. "
                    "Give the key to a new search"
                )
        return self.positive_from | dict(typed)

    def target(self, task: str) -> Target:
        serving = next(member for member in self.members.values() if task in member.cell.tasks)
        return serving.targets.get(task, Target())

    @property
    def kinds(self) -> dict[str, LabelKindName]:
        """How to read the labels of each task of grades or classes, in other data."""
        return {task: self.target(task).kind for task in self.outcomes if self.target(task).kind != Target().kind}

    def verified(self, checked: CheckedFile) -> Path:
        """Return the path of one of the export's files, once its content is known to be what was exported."""
        file = self.folder / checked.file
        if not file.is_file() or file_digest(file) != checked.sha256:
            raise DamagedFile(file, f"it is not the file that was exported, so {REMEDY}")
        return file

    def files(self) -> list[Path]:
        """Verify the whole export, and list its own files, without what the user has put beside them."""
        files = [self.path]
        for name, member in self.members.items():
            files.append(self.folder / name)
            files += [self.verified(checked) for checked in (member.weights, member.seen) if checked]
        if self.first.procedure.roi.segmenter:
            files += Export(self.folder / REGION).files()
        return list(dict.fromkeys(files))

    def seen_marks(self) -> frozenset[str] | None:
        """Return the marks of the images that trained or tuned it, or None if the export does not hold them."""
        marks: set[str] = set()
        for checked in {member.seen for member in self.members.values()}:
            if checked is None:
                return None
            marks.update(json.loads(self.verified(checked).read_bytes())["marks"])
        return frozenset(marks)

    def _read_members(self, ensemble: EnsembleFile) -> dict[str, MemberFile]:
        members: dict[str, MemberFile] = {}
        for task, joining in ensemble.tasks.items():
            for item in joining.inputs:
                member = members.get(item.model) or _read(self.folder / item.model)  # one may serve many tasks
                if not isinstance(member, MemberFile) or task not in member.cell.tasks:
                    raise UserError(f"{self.path}: {item.model} is not a network for '{task}'")
                members[item.model] = member
        return members


def _top_file(path: Path) -> Path:
    if (path / "export").is_dir():
        return path / "export" / ENSEMBLE
    return path / ENSEMBLE if path.is_dir() else path


def _read(path: Path) -> MemberFile | EnsembleFile:
    content = _content(path)
    try:
        content = upgrade_export_file(content, lambda name: _content(path.parent / Path(name).name))
    except (KeyError, TypeError, AttributeError) as error:
        raise DamagedFile(path, REMEDY) from error
    if content.get("version", VERSION) != VERSION:
        raise UserError(f"{path}: has format version {content['version']}; upgrade kneetune to read it")
    if content.get("complete") is not True:
        raise DamagedFile(path, REMEDY)
    if content["format"] == "kneetune-ensemble":
        return validate(EnsembleFile, content, where=f"{path}: ")

    member = validate(MemberFile, content, where=f"{path}: ")
    if member.preprocessing != Preprocessing.of(member.trial):
        raise UserError(f"{path}: its preprocessing was edited, and only the exported one is supported")
    if member.trial.image_size is None or set(member.trained_on) != set(member.cell.planes):
        raise UserError(f"{path}: needs trial.image_size, and trained_on for each of its planes")
    return member


def _content(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path}: no such file; give a whole export folder, or one of its YAML files")
    try:
        content = yaml.safe_load(read_text(path, MAX_YAML_BYTES))
    except yaml.YAMLError as error:
        raise UserError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict) or content.get("format") not in ("kneetune-model", "kneetune-ensemble"):
        raise UserError(f"{path}: is not a kneetune export, or is damaged")
    return content
