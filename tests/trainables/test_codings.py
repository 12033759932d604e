"""Grades, classes and soft labels: their metrics, losses and probabilities."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics as reference
from torch.nn import functional

from kneetune.data.targets import Target
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.trainables.probabilities import probabilities_of
from kneetune.trainables.tasks.classification.coding import coding_of
from kneetune.trainables.tasks.classification.heads import Heads
from kneetune.trainables.tasks.classification.loss import weighted_loss

GRADED = Target(kind="graded", grades=(0, 1, 2, 3, 4))
CLASSES = Target(kind="classes", classes=("complete", "intact", "partial"))
CUT = Target(grades=(0, 1, 2, 3, 4), positive_from=2)


def graded_draw(seed, grades):
    """Labels, probabilities for each of three draws, and those draws' weights. The rounding makes ties."""
    random = np.random.default_rng(seed)
    labels = np.resize(grades, 90).astype(float)
    logits = labels[:, None, None] - np.array(grades[1:]) + random.normal(0, 1.5, (90, 3, len(grades) - 1))
    return labels, probabilities_of(logits.round(seed % 2), exclusive=False), random.integers(4, size=(90, 3))


@pytest.mark.parametrize("grades", [(0, 1, 2, 3, 4), (1, 2, 3), (0, 2, 3, 4)])
@pytest.mark.parametrize("seed", range(4))
def test_the_metrics_of_grades_agree_with_scikit_learn(seed, grades):
    coding = coding_of(Target(kind="graded", grades=grades))
    labels, probabilities, weights = graded_draw(seed, grades)
    exams = coding.weighted(labels, weights)
    calls = coding.calls(probabilities, exams.threshold(probabilities))
    for draw in range(3):
        pair, weighted = (labels, calls[:, draw]), {"sample_weight": weights[:, draw]}
        aucs = {
            f"auc_{grade}": reference.roc_auc_score(labels >= grade, probabilities[:, draw, output], **weighted)
            for output, grade in enumerate(grades[1:])
        }
        expected = aucs | {
            "auc": np.mean(list(aucs.values())),
            "qwk": reference.cohen_kappa_score(*pair, weights="quadratic", labels=range(5), **weighted),
            "mae": reference.mean_absolute_error(*pair, **weighted),
            "accuracy": reference.accuracy_score(*pair, **weighted),
            "balanced_accuracy": reference.balanced_accuracy_score(*pair, **weighted),
        }
        assert {name: exams.score(name, probabilities)[draw] for name in exams.metrics} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_metrics_of_classes_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    coding, labels = coding_of(CLASSES), np.resize([0, 1, 1, 1, 2, 2], 90).astype(float)
    probabilities = softmax((coding.truth(labels)[:, None] + random.normal(size=(90, 3, 3))).round(1), axis=-1)
    weights = random.integers(4, size=(90, 3))
    exams = coding.weighted(labels, weights)
    for draw in range(3):
        own, weighted = probabilities[:, draw], {"sample_weight": weights[:, draw]}
        each = reference.roc_auc_score(labels, own, multi_class="ovr", average=None, **weighted)
        expected = dict(zip(coding.aucs, each, strict=True)) | {
            "auc": reference.roc_auc_score(labels, own, multi_class="ovr", average="macro", **weighted),
            "accuracy": reference.accuracy_score(labels, own.argmax(axis=1), **weighted),
            "balanced_accuracy": reference.balanced_accuracy_score(labels, own.argmax(axis=1), **weighted),
            "log_loss": reference.log_loss(labels, own, **weighted),
        }
        assert {name: exams.score(name, probabilities)[draw] for name in exams.metrics} == pytest.approx(expected)


def test_a_grade_that_the_exams_lack_has_no_auc_and_one_that_the_model_lacks_is_scored():
    coding = coding_of(Target(kind="graded", grades=(0, 1, 2, 3)))
    labels, probabilities, _ = graded_draw(0, (0, 1, 2, 3))
    labels = np.select([labels == 0, labels == 3], [1, 4], labels)
    calls = Calls(probabilities[:, 0], [0.5, 1.5, 2.5])
    scores = Bootstrap.of(coding, labels, np.arange(90), draws=50).scores(calls)
    assert scores.aucs["1"] is None and "auc_1" not in scores.intervals
    assert scores.auc == pytest.approx((scores.aucs["2"] + scores.aucs["3"]) / 2)
    assert scores.confusion == reference.confusion_matrix(labels, coding.calls(*calls), labels=range(5)).tolist()
    assert scores.qwk == pytest.approx(reference.cohen_kappa_score(labels, coding.calls(*calls), weights="quadratic"))


def test_soft_labels_are_hardened_to_rank_and_taken_as_they_are_to_calibrate():
    random = np.random.default_rng(0)
    labels = np.r_[random.random(80), 0.5, 0.5, 0, 1]
    values = (0.5 * labels + 0.45 * random.random(84) + 0.02).round(2)
    exams, decided = coding_of(Target()).weighted(labels), labels != 0.5
    hard = labels[decided] > 0.5
    assert exams.score("auc", values)[0] == pytest.approx(reference.roc_auc_score(hard, values[decided]))
    assert exams.score("f1", values, 0.4)[0] == pytest.approx(reference.f1_score(hard, values[decided] >= 0.4))
    assert exams.score("brier", values)[0] == pytest.approx(reference.mean_squared_error(labels, values))
    both_ways = reference.log_loss(np.repeat([1, 0], 84), np.tile(values, 2), sample_weight=np.r_[labels, 1 - labels])
    assert exams.score("log_loss", values)[0] == pytest.approx(both_ways)


@pytest.mark.parametrize("seed", range(5))
def test_a_grades_predictions_never_contradict_each_other(seed):
    coding = coding_of(GRADED)
    probabilities = Heads(["kl"], {"kl": GRADED}).probabilities(np.random.default_rng(seed).normal(0, 9, (200, 4)))
    cuts = coding.weighted(np.arange(200) % 5.0).threshold(probabilities)[0]
    columns = coding.columns("kl", probabilities, cuts)
    by_grade = np.array([columns[f"kl_{grade}"] for grade in range(5)])
    assert by_grade.min() >= 0 and np.allclose(by_grade.sum(axis=0), 1)
    assert (np.diff(columns["kl"][np.argsort(np.arange(5) @ by_grade)]) >= 0).all()


def test_the_cuts_beat_rounding_and_survive_a_network_that_says_one_thing():
    coding, labels = coding_of(GRADED), np.arange(2000) % 5.0
    timid = probabilities_of(
        (0.3 * labels + np.random.default_rng(0).normal(0, 0.3, 2000))[:, None] - np.arange(4), False
    )
    exams = coding.weighted(labels)
    assert exams.score("qwk", timid)[0] > exams.score("qwk", timid, [0.5, 1.5, 2.5, 3.5])[0] + 0.1
    assert exams.score("qwk", np.full((2000, 4), 0.3))[0] == pytest.approx(0)


def test_each_task_of_a_shared_network_weighs_the_same_and_has_torchs_own_loss():
    heads = Heads(["soft", "kl", "acl", "oa"], {"kl": GRADED, "acl": CLASSES, "oa": CUT})
    soft, grades, classes = (
        np.array([0.9, 0.2, 0, 0.1, 0.3, 0]),
        np.array([0, 1, 2, 3, 4, 0]),
        np.array([0, 1, 1, 1, 2, 2]),
    )
    stored = np.stack([soft, grades, classes, grades], axis=1)
    logits = torch.randn(6, heads.width, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = weighted_loss(logits, torch.from_numpy(heads.loss_targets(stored, np.arange(6))), heads.exclusive)

    binary_loss, reaches = functional.binary_cross_entropy_with_logits, torch.tensor(grades[:, None] > np.arange(4))
    by_task = [
        binary_loss(logits[:, 0], torch.tensor(soft).float(), pos_weight=torch.tensor(4.5 / 1.5)),
        binary_loss(logits[:, 1:5], reaches.float()),
        functional.cross_entropy(logits[:, 5:8], torch.tensor(classes), weight=torch.tensor([2, 2 / 3, 1])),
        binary_loss(logits[:, 8:], reaches.float()),
    ]
    torch.testing.assert_close(loss, sum(by_task) / 4)
    torch.testing.assert_close(*(torch.autograd.grad(total, logits)[0] for total in (loss, sum(by_task) / 4)))


@pytest.mark.parametrize(("positive_from", "logit"), [(1, 3), (2, 2), (2.5, 1), (4, 0)])
def test_a_task_cut_from_a_grade_trains_on_every_threshold_and_records_its_own(positive_from, logit):
    targets = {"kl": CUT.model_copy(update={"positive_from": positive_from})}
    heads = Heads(["kl"], targets)
    assert (heads.width, heads.output_names, Heads(["kl"], targets, whole_grade=False).width) == (4, ["kl"], 1)
    assert heads.probabilities(np.array([[3.0, 2, 1, 0]])) == pytest.approx(1 / (1 + np.exp(-logit)))
