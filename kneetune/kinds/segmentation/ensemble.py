"""Segmenters alone or fused, from each exam's saved Dice and distances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneetune.kinds import direction
from kneetune.kinds.segmentation import MASK_TASK
from kneetune.kinds.segmentation.bootstrap import MaskBootstrap, as_figures, mean_of
from kneetune.search.selection.ensemble import Ensemble
from kneetune.search.selection.pool import Candidate, Pool
from kneetune.search.selection.uncertainty import resample


@dataclass(frozen=True)
class MaskEnsemble(Ensemble):
    """One segmenter, or several of one volume with their probabilities averaged. The best member is first."""

    pool: Pool
    members: Sequence[Candidate]

    @classmethod
    def options(cls, pool: Pool, candidates: Sequence[Candidate]) -> list["MaskEnsemble"]:
        """Return each candidate alone, and then each fusion of them that a run has scored."""
        candidates = sorted(candidates, key=lambda candidate: candidate.record.merit(), reverse=True)
        options = [cls(pool, [candidate]) for candidate in candidates]
        volumes = dict.fromkeys(tuple(planes) for run in pool.runs for planes in run.description.data.volumes)
        for planes in volumes:
            members = [candidate for candidate in candidates if candidate.record.cell.plane in planes]
            if len(members) > 1 and pool.saved_rows(members, "tuning") is not None:
                options.append(cls(pool, members))
        return options

    @classmethod
    def best(cls, pool: Pool, candidates: Sequence[Candidate]) -> "MaskEnsemble":
        """Return the option that scores best on the tuning split."""
        objective = pool.objective(MASK_TASK)

        def merit(option: MaskEnsemble) -> float:
            return direction(objective) * mean_of(objective, option.calls("tuning"))[0]

        return max(cls.options(pool, candidates), key=merit)

    def refitted(self) -> "MaskEnsemble":
        """Return this ensemble with each member's refit in its place, unless no run has scored those together."""
        members = []
        for member in self.members:
            own = [refit for refit in self.pool.refits_for(member) if refit.stand_in is member]
            members.append(own[0] if own else member)
        is_scored = self.pool.split("test").empty or self.pool.saved_rows(members, "test") is not None
        return MaskEnsemble(self.pool, members) if is_scored else self

    def weight(self, member: Candidate) -> float:
        return 1 / len(self.members) if member in self.members else 0.0

    def calls(self, split: str) -> np.ndarray:
        """Return its figures on a split, as (exams, metrics, labels)."""
        if split == "tuning" and any(member.stand_in for member in self.members):
            return MaskEnsemble(self.pool, [member.stand_in or member for member in self.members]).calls(split)
        if split != "tuning" or len(self.members) > 1:
            return as_figures(self.pool.saved_outputs(self.members, split))
        outputs = self.members[0].best_outputs
        if self.pool.saved_rows(self.members, split) is not None:  # the distances that its best epoch went without
            outputs = np.where(np.isnan(outputs), self.pool.saved_outputs(self.members, split), outputs)
        return as_figures(outputs)

    def scorer(self, split: str) -> MaskBootstrap | None:
        groups = self.pool.groups(split)
        return MaskBootstrap(list(self.pool.description.data.labels), resample(groups)) if len(groups) else None

    def alone(self, member: Candidate) -> "MaskEnsemble":
        return MaskEnsemble(self.pool, [member])

    def like(self, candidates: Sequence[Candidate]) -> "MaskEnsemble":
        return MaskEnsemble.best(self.pool, candidates)

    def for_config(self, trials: Sequence[Candidate]) -> "MaskEnsemble":
        """Return the config's trial on the best plane, since only winners and defaults are fused."""
        best_cell = self.members[0].record.cell
        return self.alone(next((trial for trial in trials if trial.record.cell == best_cell), trials[0]))
