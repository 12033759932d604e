"""The papers' figures on MRNet, to stand beside a run on that very data set."""

from kneetune.report.tables import Table, estimate, number, score
from kneetune.runs.folder import LABEL
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.schema import Summary

EXAMS = 1250
POSITIVES = {"abnormal": 1008, "acl": 262, "meniscus": 449}
PLANES = ("axial", "coronal", "sagittal")
# AUC on MRNet's `valid` set: each plane, and then the ensemble.
PAPERS: dict[str, dict[str, tuple[float | None, ...]]] = {
    "Azcona et al. 2020, Table II (ResNet18)": {
        "abnormal": (0.9486, 0.9128, 0.9503, 0.9381),
        "acl": (0.9341, 0.9259, 0.8967, 0.9557),
        "meniscus": (0.8815, 0.8521, 0.7805, 0.9081),
    },
    "Shakhovska and Pukach 2022, Table 4 (best backbone)": {
        "abnormal": (0.919, 0.840, 0.935, None),
        "acl": (0.829, 0.950, 0.903, None),
        "meniscus": (0.813, 0.808, 0.801, None),
    },
}
OPTIMISTIC = "chosen and reported on valid: optimistic"


def published_table(pool: Pool, summary: Summary) -> Table | None:
    """Return the run's AUCs beside the papers', or None unless its exams and positives count up to MRNet's."""
    tasks = [task for task in summary.tasks if task in POSITIVES]
    same_positives = all(pool.exams[LABEL + task].sum() == POSITIVES[task] for task in tasks)
    if not (tasks and len(pool.exams) == EXAMS and same_positives):
        return None
    rows = []
    for task in tasks:
        found = summary.tasks[task]
        split = found.reported_split
        protocol = "holdout: valid chose nothing" if found.test else f"paper, {OPTIMISTIC}"
        planes = [estimate(getattr(found.planes.get(plane), split, None), "auc") for plane in PLANES]
        rows.append([task, "this run", protocol, *planes, score(getattr(found, split), "auc")])
        rows += [[task, name, OPTIMISTIC, *map(number, figures[task])] for name, figures in PAPERS.items()]
    return Table("published", "AUC on MRNet's valid set", ["task", "source", "protocol", *PLANES, "ensemble"], rows)
