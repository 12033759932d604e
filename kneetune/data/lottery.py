"""The lottery draws a share of the groups: stratified, free of any seed, and all but unmoved by an edit of the data.

Each group's *ticket* is a hash of its name, between 0 and 1. Drawing the lowest tickets would be perfectly stable,
but not stratified. So a ticket is first held to its rank's slot: the third lowest of a stratum of ten is moved to
between 0.2 and 0.3. However many are then drawn, every stratum gives the same share, to within one group.

When a group joins or leaves a stratum, the others there shift by less than one slot each, so at most one other group
is newly drawn. Changing an exam is leaving one stratum and joining another, and draws at most two.

Where labels are soft, `preference` has a say in the draw as well.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kneetune.data.preference import draw_hard_first
from kneetune.data.soft import hardened, is_soft
from kneetune.files import digest

UNLABELLED = -1
LARGE_GROUP = 4  # groups of this many exams or more count as one size


class Lottery:
    """Draws from the groups of one data set. Its methods take and return a boolean for each exam.

    `strata` is (exams, columns) of labels and grades. Each of `needs` is (exams, classes), and tells which exams are
    of the classes that a draw and its remainder should both hold. Where they conflict, the last one wins.
    """

    def __init__(
        self, groups: np.ndarray, names: Mapping[int, str], strata: np.ndarray, needs: Sequence[np.ndarray]
    ) -> None:
        numbers, self.group_of_exam = np.unique(groups, return_inverse=True)
        self.names = [names[number] for number in numbers.tolist()]
        self.is_soft = is_soft(strata)
        self.is_labelled = ~np.isnan(strata)
        self.labels = hardened(strata)
        self.stratum = self._strata_of_groups(np.column_stack([self.labels, self.is_soft.any(axis=1)]))
        binary = self.labels[:, ~(strata > 1).any(axis=0)]
        # The sheet's labels come first, so that the chosen tasks have a say only where they would lack a class.
        tables = [np.hstack([binary == 0, binary == 1]), *needs]
        self.class_tables = [np.minimum(self._by_group(table), 1) for table in tables]

    def count(self, among: np.ndarray) -> int:
        """Return the number of groups that these exams belong to."""
        return len(np.unique(self.group_of_exam[among]))

    def draw(
        self,
        among: np.ndarray,
        count: int,
        *,
        name: str,
        keep: int,
        barred: np.ndarray | None = None,
        hard_share: float = 0,
    ) -> np.ndarray:
        """Draw `count` groups from `among`, and none that is `barred`. Draws of different names are independent.

        Where it can, the draw holds every class, and leaves `keep` groups of every class behind. Where labels are
        soft, it takes up to `hard_share` of the exams with hard ones, and by default no more than of the others.
        """
        pool = np.unique(self.group_of_exam[among])
        eligible = pool if barred is None else np.setdiff1d(pool, self.group_of_exam[barred])
        tickets = np.array([int(digest(name, self.names[group]), 16) / 16**16 for group in eligible])
        places = _held_to_slots(tickets, self.stratum[eligible])
        queue = np.lexsort((tickets, places))
        eligible, tickets, places = eligible[queue], tickets[queue], places[queue]
        drawn = np.arange(len(eligible)) < count
        if self.is_soft[among].any() and drawn.any():
            counts, hard_counts = self._label_counts(among)
            drawn = draw_hard_first(places, counts[eligible], hard_counts[eligible], count, hard_share)
        for classes in self.class_tables:
            _supply_classes(drawn, tickets, classes[eligible], classes[pool].sum(axis=0), keep)
        return among & np.isin(self.group_of_exam, eligible[drawn])

    def _strata_of_groups(self, strata: np.ndarray) -> np.ndarray:
        """Number the groups by their stratum: their size, and their two highest values in each column."""
        sizes = np.bincount(self.group_of_exam)
        last = sizes.cumsum() - 1  # each group's last exam, when the exams are sorted by group
        second_last = np.where(sizes > 1, last - 1, last)
        traits = [np.minimum(sizes, LARGE_GROUP)]
        for column in np.nan_to_num(strata, nan=UNLABELLED).T:
            ascending = column[np.lexsort((column, self.group_of_exam))]
            traits += [ascending[last], ascending[second_last]]
        return np.unique(np.column_stack(traits), axis=0, return_inverse=True)[1].reshape(-1)

    def _label_counts(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count each group's exams, and those with each label of each column. Then count its hard exams likewise.

        An exam is hard if it has a label in a column that is soft for others, and has no soft label itself.
        """
        # Reports give exact 0s to healthy knees, so those must keep their share as well as each label.
        flags = [among, among & ~(self.labels > 0).any(axis=1)]
        for column in self.labels.T:
            flags += [among & (column == value) for value in np.unique(column[among & ~np.isnan(column)])]
        table = np.column_stack(flags)
        soft_columns = self.is_soft[among].any(axis=0)
        is_hard = self.is_labelled[:, soft_columns].any(axis=1) & ~self.is_soft.any(axis=1)
        return self._by_group(table), self._by_group(table & is_hard[:, None])

    def _by_group(self, flags: np.ndarray) -> np.ndarray:
        """Turn (exams, columns) of flags into (groups, columns) of their counts."""
        counts = np.zeros((len(self.names), flags.shape[1]), dtype=int)
        np.add.at(counts, self.group_of_exam, flags.astype(int))
        return counts


def _held_to_slots(tickets: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Move each ticket no further than it takes to lie in the slot of its rank within its stratum."""
    ranked: dict[int, list[int]] = defaultdict(list)
    for index in np.argsort(tickets, kind="stable").tolist():
        ranked[stratum[index]].append(index)
    places = np.empty(len(tickets))
    for members in ranked.values():
        edges = np.arange(len(members) + 1) / len(members)
        places[members] = tickets[members].clip(edges[:-1], edges[1:])
    return places


def _supply_classes(drawn: np.ndarray, tickets: np.ndarray, classes: np.ndarray, totals: np.ndarray, keep: int) -> None:
    """Swap groups in and out of `drawn`, for as long as that gives either side a class that it lacks.

    The groups are in the order of the queue. `classes` is (groups, classes), and `totals` counts the groups that
    hold each class, barred ones included.
    """
    while True:
        held = classes[drawn].sum(axis=0)
        scarce = (held <= 1) | (totals - held <= keep)  # one swap cannot make any other class lack
        shortfall = _shortfall(held[scarce], totals[scarce], keep)
        if shortfall == np.maximum(1 + keep - totals, 0).sum():  # the data has no more to give
            return
        outside = np.flatnonzero(~drawn)
        entrants, gains = _options(outside[np.argsort(tickets[outside], kind="stable")], classes[:, scarce])
        leavers, losses = _options(np.flatnonzero(drawn)[::-1], classes[:, scarce])
        after = _shortfall(held[scarce] + gains[:, None] - losses, totals[scarce], keep)  # (entrants, leavers)
        true_swaps = after[:-1, :-1]
        if (true_swaps < shortfall).any():  # they keep the size of the draw
            after = true_swaps
        if after.min() >= shortfall:
            return
        entrant, leaver = np.unravel_index(after.argmin(), after.shape)
        drawn[entrants[entrant]] = True
        drawn[leavers[leaver]] = False


def _shortfall(held: np.ndarray, totals: np.ndarray, keep: int) -> np.ndarray:
    """Count the groups that a draw and its remainder lack, over the classes on the last axis."""
    lacking_inside = np.maximum(1 - held, 0)
    lacking_outside = np.maximum(keep - (totals - held), 0)
    return (lacking_inside + lacking_outside).sum(axis=-1)


def _options(candidates: np.ndarray, classes: np.ndarray) -> tuple[list[list[int]], np.ndarray]:
    """Return the ways to move at most one candidate, and the classes that each way moves. The last moves nobody.

    Of the candidates that hold the same classes, only the first is an option.
    """
    first_of_each = np.unique(classes[candidates], axis=0, return_index=True)[1]
    ways = [[candidate] for candidate in candidates[np.sort(first_of_each)].tolist()]
    ways.append([])
    return ways, np.array([classes[way].sum(axis=0) for way in ways])
