import numpy as np
import pytest
from sklearn import metrics as reference

from kneetune.trainables.tasks.binary.metrics import METRICS, WeightedExams

DECISIONS = {
    "accuracy": reference.accuracy_score,
    "sensitivity": reference.recall_score,
    "specificity": lambda y, called, **weights: reference.recall_score(y, called, pos_label=0, **weights),
    "precision": reference.precision_score,
    "f1": reference.f1_score,
    "mcc": reference.matthews_corrcoef,
    "kappa": reference.cohen_kappa_score,
}
RANKINGS = {"auc": reference.roc_auc_score, "brier": reference.brier_score_loss, "log_loss": reference.log_loss}


def draw(seed):
    random = np.random.default_rng(seed)
    labels = (np.arange(80) < 25).astype(float)
    values = (0.2 * labels[:, None] + 0.75 * random.random((80, 3)) + 0.02).round(1 + seed % 2).clip(0.01, 0.99)
    return labels, values, random.integers(4, size=(80, 3)).astype(float)  # the rounding makes ties


@pytest.mark.parametrize("seed", range(6))
def test_metrics_agree_with_scikit_learn(seed):
    labels, values, weights = draw(seed)
    sample = WeightedExams(labels, weights)
    for column, (p, w) in enumerate(zip(values.T, weights.T, strict=True)):
        for name, score in RANKINGS.items():
            assert sample.score(name, values)[column] == pytest.approx(score(labels, p, sample_weight=w))
        for name, score in DECISIONS.items():
            assert sample.score(name, values, 0.4)[column] == pytest.approx(score(labels, p >= 0.4, sample_weight=w))
        kappa = reference.cohen_kappa_score(labels, p >= 0.7, sample_weight=w)
        assert sample.score("kappa_70", values)[column] == pytest.approx(kappa)
        false, true, _ = reference.roc_curve(labels, p, sample_weight=w)
        youden = sample.score("sensitivity", values) + sample.score("specificity", values) - 1
        assert youden[column] == pytest.approx((true - false).max())


@pytest.mark.parametrize("metric", METRICS)
def test_one_models_outputs_serve_every_draw(metric):
    labels, values, weights = draw(0)
    sample = WeightedExams(labels, weights)
    np.testing.assert_allclose(sample.score(metric, values[:, 0]), sample.score(metric, values[:, [0, 0, 0]]))


def test_a_case_computed_by_hand():
    # At 0.5: 2 true positives, 1 false negative, 1 false positive, 2 true negatives.
    sample, values = WeightedExams(np.array([1, 1, 1, 0, 0, 0])), np.array([0.95, 0.75, 0.35, 0.75, 0.25, 0.05])
    expected = {
        "auc": 7.5 / 9,
        "accuracy": 4 / 6,
        "f1": 2 / 3,
        "mcc": 1 / 3,
        "kappa": 1 / 3,
        "kappa_90": 1 / 3,
        "brier": (0.05**2 + 0.25**2 + 0.65**2 + 0.75**2 + 0.25**2 + 0.05**2) / 6,
        "ece": (0.05 + 0.5 + 0.65 + 0.25 + 0.05) / 6,
    }
    assert {name: sample.score(name, values, 0.5)[0] for name in expected} == pytest.approx(expected)
    assert sample.threshold(values)[0] == pytest.approx(0.3)
