"""From a plan to the course that a dispatcher runs: who proposes each cell's trials, and within what time."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

from kneetune.runs.record import Record
from kneetune.search.planning.cost import Clock, Forecast
from kneetune.search.planning.enlarging import enlargements
from kneetune.search.planning.inputs import Inputs
from kneetune.search.planning.plan import Plan, effect_of
from kneetune.search.scheduling.course import Course, Proposer
from kneetune.search.scheduling.refits import Refits
from kneetune.search.scheduling.reruns import Reruns
from kneetune.search.scheduling.spending import Spending

# A sampled trial may take the larger of these:
LARGEST_SHARE = 0.25  # this share of its cell's worker time,
LARGEST_MULTIPLE = 1.5  # or this multiple of the default config's time
KEPT_SHARE = 0.4  # of a budget, which a portfolio's search leaves for larger trials and refits


def plan_course(plan: Plan, inputs: Inputs, clock: Clock | None, folder: Path) -> Course:
    forecast = Forecast(clock) if clock and plan.config.budget else None
    refits = Refits(plan.refits, forecast.seconds_of if forecast else None)
    repetitions: list[Proposer] = [refits.propose] if plan.refits else []
    if plan.reruns:
        repetitions.append(Reruns(plan.reruns, must_fit=plan.config.reruns is None).propose)
    course = Course(
        trials=[record for part in plan.cells.values() for record in part.trials],
        ladders={cell: part.ladder for cell, part in plan.cells.items()},
        spec_of=inputs.spec,
        repetitions=repetitions,
        estimates=forecast,
        explores=plan.explores,
    )
    if not plan.sampled:
        return course
    # These are imported late, so that a grid does not wait for Optuna.
    from kneetune.search.scheduling.journal import Journal
    from kneetune.search.scheduling.sampler import Sampler

    samplers = {}
    proposers = {}
    for cell, part in plan.cells.items():
        samplers[cell] = Sampler(
            space=part.space,
            seed=(plan.config.seed, cell.name),
            limit=plan.sampled,
            record_of=partial(plan.record, cell),
            effect_of=effect_of,
            fits=partial(_fits, plan, forecast) if forecast else None,
            portfolio=part.portfolio,
        )
        propose: Proposer = samplers[cell].propose
        if forecast and part.portfolio:
            explore, enlarge = propose if plan.explores else None, partial(enlargements, plan)
            is_patient = plan.config.trials is not None
            propose = Spending(explore, enlarge, refits, forecast.seconds_of, is_patient).propose
        proposers[cell] = propose
    return replace(course, proposers=proposers, views=[Journal(folder, samplers).update])


def _fits(plan: Plan, forecast: Forecast, record: Record, room: float) -> bool:
    """Tell whether a sampled trial could finish in time, and leave room for what is to follow."""
    budget, part = plan.config.budget or math.inf, plan.cells[record.cell]
    own, default = forecast.seconds_of(record), forecast.seconds_of(part.trials[0])
    allowed = max(LARGEST_SHARE * budget * forecast.slots / len(plan.cells), LARGEST_MULTIPLE * default)
    if part.portfolio:
        room -= KEPT_SHARE * budget
    elif plan.refits:
        room -= max(own, default)
    return own <= min(room, allowed)
