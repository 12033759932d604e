"""`base=RUN`: a study that starts from an earlier run's winners, on that run's splits."""

from dataclasses import replace

from kneetune.data.exams import Exams
from kneetune.errors import UserError
from kneetune.runs.folder import RunFolder
from kneetune.runs.record import winners
from kneetune.search.config.parse import validate
from kneetune.search.config.schema import Config
from kneetune.trainables.settings import Cell, Settings


def inherit_splits(exams: Exams, config: Config) -> Exams:
    """Exams that the base has seen keep their split, so none that it trained or chose on becomes a test exam."""
    run = RunFolder(str(config.base))
    procedure = run.description.procedure
    if procedure.protocol != config.protocol:
        raise UserError(f"protocol: {run.path} used '{procedure.protocol}', and its splits are inherited")
    split = run.exams["split"]
    if procedure.folds > 1:  # folds are dealt again, and the same way
        split = split.replace("tuning", "train")
    known = split.to_dict()
    return replace(exams, rows=[replace(exam, split=known.get(exam.id, exam.split)) for exam in exams.rows])


def base_recipes(config: Config, cells: list[Cell]) -> dict[Cell, Settings]:
    """Each cell's winner in the base, under the settings that were typed."""
    run, typed = RunFolder(str(config.base)), config.base_overrides
    best, recipes = winners(run.records()), {}
    for cell in cells:
        if cell not in best:
            have = ", ".join(sorted(other.name for other in best)) or "no cell"
            raise UserError(f"base: {run.path} has no winner for {cell.name}; it has one for {have}")
        values = best[cell].settings.model_dump() | typed["trial"] | typed["per_plane"].get(cell.plane, {})
        recipes[cell] = validate(Settings, values, "trial.")
    return recipes


def base_weight_files(config: Config) -> list[str]:
    """The files that the base's networks started from. Its records name them by their digests alone."""
    given = RunFolder(str(config.base)).description.config
    sections = [given["trial"], *given["per_plane"].values()]
    named = [*given.get("weights", {}).values(), *(section.get("pretrained") for section in sections)]
    return [name for name in named if isinstance(name, str)]
