"""Where labels are soft, the tuning and test splits prefer the exams whose labels are hard.

Hard labels are seldom a fair sample: a radiologist reads the injured knees again, and a report that is silent gives
an exact 0. To take them first would skew a split's prevalence. So the draw is a small linear program: take as many
hard exams as possible, in the lottery's order, while every label keeps its share.
"""

import numpy as np

TOLERANCE = 0.5  # a label's count may stray by this many standard errors of a random draw
PREFERENCE = 10  # for a group of hard exams; the lottery's places, between 0 and 1, only break its ties


def draw_hard_first(
    places: np.ndarray, counts: np.ndarray, hard_counts: np.ndarray, count: int, hard_share: float
) -> np.ndarray:
    """Tell for each group whether it is among the `count` that are drawn.

    `counts` is (groups, columns): each group's exams, in the first column, and its exams with each label, in the
    others. `hard_counts` counts the hard exams likewise. The draw takes at most about `hard_share` of those.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp  # late, as it is slow to import and seldom needed

    share = min(count / len(places), 1)
    totals = counts.sum(axis=0)
    variance = share * (1 - share) * totals * (1 - totals / totals[0])
    slack = np.maximum(TOLERANCE * np.sqrt(variance), 0.5)
    most_hard = max(hard_share, share) * hard_counts.sum(axis=0) + 0.5
    constraints = [  # to take the same `share` of every group meets them all, so there is always a solution
        LinearConstraint(np.ones(len(places)), share * len(places), share * len(places)),
        LinearConstraint(counts.T, share * totals - slack, share * totals + slack),
        LinearConstraint(hard_counts.T, ub=most_hard),
    ]
    cost = places - PREFERENCE * hard_counts[:, 0] / counts[:, 0]
    taken = milp(cost, constraints=constraints, bounds=Bounds(0, 1), options={"presolve": False}).x

    # The solution takes a few groups in part, at most one for each constraint. The largest parts are drawn.
    drawn = np.zeros(len(places), dtype=bool)
    drawn[np.lexsort((cost, -taken.round(6)))[:count]] = True
    return drawn
