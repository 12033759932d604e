"""A model is a list of members, so a cell may export several trials."""

from dataclasses import replace

import numpy as np

import kneetune
from kneetune.export.write import write_export
from kneetune.report.page import page_text
from kneetune.runs.folder import RunFolder
from kneetune.search.selection.pool import Pool
from kneetune.search.selection.summary import choose, summarise


def test_a_cell_exports_several_trials_and_predicts_what_was_scored(finished_run, phantoms, tmp_path):
    pool = Pool([RunFolder(finished_run)])
    choice = choose(pool, combinations=False)["acl"]
    axial, coronal = ([trial for trial in trials if trial.exportable] for trials in pool.cells.values())
    ensemble = choice.ensemble.like([*axial[:3], coronal[0]])
    choices = {"acl": replace(choice, ensemble=ensemble)}
    summary = summarise(pool, choices)
    write_export(tmp_path / "export", pool, choices, summary)

    members = summary.tasks["acl"].members
    assert list(members) == ["acl-axial", "acl-axial.2", "acl-axial.3", "acl-coronal"]
    assert len({member.weight for member in members.values() if member.plane == "axial"}) == 1
    predicted = kneetune.load(tmp_path).predict(phantoms / "valid")["acl"]
    np.testing.assert_allclose(predicted, ensemble.probabilities("test")[:, 0], atol=1e-5)
    alone = kneetune.load(tmp_path / "export/acl-axial.3.yaml").predict(phantoms / "valid")["acl"]
    np.testing.assert_allclose(alone, ensemble.alone(axial[2]).probabilities("test")[:, 0], atol=1e-5)
    assert f"axial {axial[2].record.key}" in page_text(pool, summary)
