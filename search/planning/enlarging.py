"""Larger forms of a leader's recipe, for a budget that has outlasted the search."""

from kneetune.runs.record import Record
from kneetune.search.planning.plan import Plan
from kneetune.trainables.spec import trial_key

MOST_EPOCHS = 1000
LARGEST_SIZE = 384  # pixels a side
MOST_ZOOM = 2  # times the side of the stored images


def enlargements(plan: Plan, leader: Record) -> list[Record]:
    """Return a leader with twice the epochs, with twice the slices, and with images half as wide again.

    A setting that the user has typed is left alone, and so are slices that the budget has not lowered.
    """
    cell, settings = leader.cell, leader.settings
    assert settings.image_size is not None, "the plan fills it in"
    shapes = plan.cells[cell].shapes
    larger = {"epochs": min(2 * settings.epochs, MOST_EPOCHS)}
    if settings.slices and "slices" in plan.fitted.get(cell.name, {}):
        larger["slices"] = min(2 * settings.slices, shapes.usual_slices(plan.config.trial))
    larger["image_size"] = min(settings.image_size * 3 // 2, MOST_ZOOM * shapes.stacks.usual_size, LARGEST_SIZE)

    records = []
    for name, value in larger.items():
        if value > getattr(settings, name) and not plan.is_typed(cell, name):
            changed = settings.model_copy(update={name: value})
            records.append(
                Record(
                    key=trial_key(cell, changed),
                    cell=cell,
                    settings=changed,
                    objective=leader.objective,
                    choices=leader.choices | {name: value},
                    enlarged_from=leader.key,
                )
            )
    return records
