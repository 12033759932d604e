import numpy as np
import pytest
import yaml
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logit
from sklearn.linear_model import LogisticRegression

from benchmarks.gaps import PLANES as SEPARATIONS
from benchmarks.gaps import calibration, exams
from benchmarks.simulation import GRADED_SCENARIOS, Scenario, graded_search, search
from kneetune.cli.main import main
from kneetune.data.targets import Target
from kneetune.kinds.classification.bootstrap import Bootstrap, Calls
from kneetune.kinds.classification.correction import Judge, Ranking, corrected_scores, rank
from kneetune.search.selection import regression
from kneetune.search.selection.uncertainty import resample
from kneetune.trainables.tasks.classification.coding import coding_of
from tests.made_up import MadeUpRun, noise
from tests.support import summary_of

BINARY = coding_of(Target())
PLANES = ["axial", "coronal", "sagittal"]


def select(*runs, out=None):
    assert main(["select", *map(str, runs), *([f"out={out}"] if out else [])]) == 0
    return summary_of(out or runs[0])


@pytest.mark.parametrize("scale", ["logit", "probability"])
@pytest.mark.parametrize("separation", [0, 1, 12])
def test_the_regression_is_scikit_learns(scale, separation):
    random = np.random.default_rng(separation)
    labels = (np.arange(90) < 15).astype(float)
    inputs, counts = expit(separation * labels[:, None] + random.normal(size=(90, 3))), resample(np.arange(90), 4)
    fitted = regression.fit(inputs[:, None, None], labels[:, None], counts, scale, signed=True)(inputs[:, None, None])
    for draw, weights in enumerate(counts.T):
        x = inputs
        if scale == "logit":
            x = logit(inputs) - np.average(logit(inputs), axis=0, weights=weights)
            x /= np.sqrt(np.average(x**2, axis=0, weights=weights))
        expected = LogisticRegression(tol=1e-10).fit(x, labels, weights).predict_proba(x)[:, 1]
        np.testing.assert_allclose(fitted[:, draw, 0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["graded", "classes"])
@pytest.mark.parametrize("separations", [[1.5, 1, -1], [9, 9, 9]])
def test_the_regression_over_several_outputs_finds_the_optimum_that_scipy_does(kind, separations):
    truth, inputs = exams(kind, separations, 80, 0, np.random.default_rng(0))
    scale = regression.scale_of(exclusive=kind == "classes")
    fitted = regression.fit(inputs, truth, np.ones((80, 1)), scale)

    x = regression.to_scale(inputs[:, 0], scale, axis=1)
    x -= x.mean(axis=0)
    spread = x.std(axis=(0, 1))

    def loss(coefficients):
        weights, intercepts = np.split(coefficients, [3])
        z = x / spread @ weights + intercepts
        fit = (
            truth * log_softmax(z, axis=1) if kind == "classes" else truth * log_expit(z) + (1 - truth) * log_expit(-z)
        )
        return (weights @ weights + regression.NEARLY_FREE * intercepts @ intercepts) / 2 - fit.sum()

    best = minimize(loss, np.zeros(6), bounds=[(0, None)] * 3 + [(None, None)] * 3, tol=1e-12).x
    np.testing.assert_allclose(fitted.weights[0] * spread, best[:3], atol=1e-3)


@pytest.mark.parametrize("kind", ["binary", "graded", "classes"])
def test_exams_that_lack_planes_get_calibrated_probabilities_even_if_no_tuning_exam_did(kind):
    found = np.mean([calibration(kind, SEPARATIONS["3 unlike"], missing, seed=0) for missing in (0, 1 / 3)], axis=0)
    slopes, errors = found.T
    assert (np.abs(np.log(slopes)) < np.log(1.5)).all() and (errors < 0.05).all()


def test_grades_are_not_too_sure_from_one_plane_of_six():
    one_plane = [calibration("graded", SEPARATIONS["6 unlike"], 0, seed)[0] for seed in range(3)]
    slope, _ = np.median(one_plane, axis=0)
    assert 0.9 < slope < 1.25


def test_the_correction_removes_most_of_kappas_optimism():
    naive, corrected, _, _ = np.mean([graded_search(GRADED_SCENARIOS[3], seed) for seed in range(8)], axis=0)
    assert naive > 0.15
    assert abs(corrected) < naive / 3


def test_a_nearly_perfect_corrected_score_is_no_surer_than_a_perfect_one():
    labels = np.arange(26) % 2.0
    tuning = Bootstrap.of(BINARY, labels, np.arange(26))
    values = 0.1 + 0.6 * labels + np.linspace(0, 0.1, 26)
    values[0] = values[1] + 1e-3  # one pair of the 169 is in the wrong order
    ranking = rank([values[None, :, None]], [Judge(np.ones(26, dtype=bool), slice(None), tuning)], "auc")
    corrected = corrected_scores([ranking], tuning, "auc")
    assert corrected.auc > 0.98
    assert corrected.intervals["auc"] == pytest.approx([0.025 ** (1 / 13), 1])


def test_intervals_count_patients_not_exams():
    labels = np.arange(100) % 2.0
    values = expit(labels + np.random.default_rng(0).normal(size=100))

    def width(copies, groups):
        exams = Bootstrap.of(BINARY, np.tile(labels, copies), groups)
        low, high = exams.scores(Calls(np.tile(values, copies)[:, None], 0.5)).intervals["auc"]
        return high - low

    assert width(4, np.tile(np.arange(100), 4)) == pytest.approx(width(1, np.arange(100)))
    assert width(4, np.arange(400)) < 0.6 * width(1, np.arange(100))


def test_a_perfect_score_is_not_certain():
    labels = np.arange(20) % 2.0
    scores = Bootstrap.of(BINARY, labels, np.arange(20)).scores(Calls(labels[:, None] * 0.8 + 0.1, 0.5))
    assert scores.intervals["auc"] == pytest.approx([0.69, 1], abs=0.01)


def test_the_correction_removes_the_optimism_that_resampling_the_regression_alone_leaves():
    naive, corrected, regression_only, _, _ = np.mean([search(Scenario(0, 0.18, True), s) for s in range(25)], axis=0)
    assert naive > 0.12
    assert abs(corrected) < 0.04 < regression_only


def with_auc(labels, auc, seed):
    """Probabilities whose AUC is `auc`, to within one pair of exams."""
    values = np.random.default_rng(seed).normal(size=len(labels))
    gaps = values[labels == 0] - values[labels == 1][:, None]
    return expit(values + np.quantile(gaps, auc) * labels)


def test_the_backbone_papers_aucs_select_its_nine_winners(tmp_path):
    # Table 4 of Shakhovska and Pukach 2022: (axial, coronal, sagittal) for each backbone.
    table = {
        "abnormal": {
            "alexnet": (0.845, 0.788, 0.935),
            "vgg11": (0.892, 0.732, 0.917),
            "vgg16": (0.919, 0.84, 0.909),
            "resnet18": (0.848, 0.477, 0.912),
            "efficientnet_b0": (0.845, 0.667, 0.723),
        },
        "acl": {
            "alexnet": (0.738, 0.616, 0.834),
            "vgg11": (0.758, 0.926, 0.903),
            "vgg16": (0.829, 0.95, 0.883),
            "resnet18": (0.763, 0.462, 0.7),
            "efficientnet_b0": (0.586, 0.593, 0.631),
        },
        "meniscus": {
            "alexnet": (0.813, 0.633, 0.707),
            "vgg11": (0.811, 0.762, 0.753),
            "vgg16": (0.759, 0.808, 0.801),
            "resnet18": (0.618, 0.659, 0.632),
            "efficientnet_b0": (0.642, 0.535, 0.591),
        },
    }
    labels = np.arange(400) % 2.0

    def outputs(spec, epoch):
        auc = table[spec.cell.task][spec.settings.backbone][PLANES.index(spec.cell.plane)]
        return np.tile(with_auc(labels[:200], auc, PLANES.index(spec.cell.plane)), 2)

    made_up = MadeUpRun(tmp_path, dict.fromkeys(table, labels), PLANES, "backbone", list(table["acl"]), outputs)
    tasks = select(made_up.finish())["tasks"]
    assert {task: [tasks[task]["planes"][plane]["settings"]["backbone"] for plane in PLANES] for task in table} == {
        "abnormal": ["vgg16", "vgg16", "alexnet"],
        "acl": ["vgg16", "vgg16", "vgg11"],
        "meniscus": ["alexnet", "vgg16", "vgg16"],
    }


def test_ties_are_among_finished_trials_and_the_default_is_the_baseline(tmp_path):
    labels = np.arange(600) % 2.0

    def outputs(spec, epoch):
        return expit((0.2 if spec.settings.augment_p == 0 else 1.5) * labels + noise(spec, epoch, 600))

    values = [step / 10 for step in range(9)]
    path = MadeUpRun(tmp_path, {"acl": labels}, PLANES, "augment_p", values, outputs, 3, [1]).finish()
    found = select(path)["tasks"]["acl"]
    for winner in found["planes"].values():
        assert [(rival["default"], rival["behind"]["interval"][0] > 0) for rival in winner["rivals"]] == [
            (False, False), (False, False), (True, True),
        ]  # fmt: skip
        advice = winner["recommendation"]
        assert advice["verdict"] == "better" or advice["doubt"] == "default_lags"
        assert [rival["tied"] for rival in winner["rivals"]][:2] == [True, True]
        assert winner["not_compared"] == 5
    assert found["comparisons"]["default"]["test"]["interval"][0] > 0.2
    assert found["comparisons"]["best_plane"]["test"]["interval"][0] > 0
    assert abs(found["comparisons"]["mean"]["test"]["difference"]) < 0.02
    assert found["corrected"]["auc"] < found["tuning"]["auc"]
    assert not found["combined"]


def test_another_combination_is_taken_when_it_really_gains(tmp_path):
    labels, shared = np.arange(800) % 2.0, np.random.default_rng(0).normal(size=800)

    def outputs(spec, epoch):  # the winners all make the same mistakes; the runners-up do not
        own = noise(spec, epoch, 800)
        return expit(1.3 * labels + shared + 0.05 * own if spec.settings.augment_p == 0 else labels + own)

    found = select(MadeUpRun(tmp_path, {"acl": labels}, PLANES, "augment_p", [0, 1], outputs).finish())["tasks"]["acl"]
    assert found["combined"]
    assert sorted(winner["settings"]["augment_p"] for winner in found["planes"].values()) == [0, 1, 1]
    assert found["comparisons"]["default"]["test"]["interval"][0] > 0


def simple_run(path, planes, labels, strength, value=0.5):
    def outputs(spec, epoch):
        return expit(strength * labels + noise(spec, epoch, len(labels)))

    return MadeUpRun(path, {"acl": labels}, planes, "augment_p", [value], outputs).finish()


def test_selecting_across_runs_takes_each_planes_best_with_its_weights(tmp_path):
    labels = np.arange(200) % 2.0
    weak = simple_run(tmp_path / "weak", ["axial", "coronal"], labels, 0.5)
    strong = simple_run(tmp_path / "strong", ["coronal", "sagittal"], labels, 3, value=0.9)
    planes = select(weak, strong, out=tmp_path / "both")["tasks"]["acl"]["planes"]
    assert [winner["settings"]["augment_p"] for winner in planes.values()] == [0.5, 0.9, 0.9]
    export = tmp_path / "both" / "export"
    assert (export / "acl-coronal.safetensors").read_text().startswith(planes["coronal"]["trial"])
    assert yaml.safe_load((export / "acl-coronal.yaml").read_text())["trial"]["augment_p"] == 0.9


def test_runs_on_other_labels_are_refused(tmp_path, capsys):
    labels = np.arange(200) % 2.0
    runs = [simple_run(tmp_path / name, ["axial"], values, 1) for name, values in (("a", labels), ("b", 1 - labels))]
    assert main(["select", *map(str, runs), f"out={tmp_path / 'both'}"]) == 2
    assert "their data differs" in capsys.readouterr().err


def test_a_corrected_score_that_is_perfect_in_nearly_every_resample_has_a_narrow_interval():
    labels = np.arange(80) % 2.0
    curve = np.repeat(0.1 + 0.8 * labels[None, :, None], 2, axis=0)
    curve[1, :20] = 1 - curve[1, :20]
    first = np.zeros((1, 1000), int)
    ranking = Ranking([curve], first, epochs=np.eye(1, 1000, dtype=int), behind=first)  # one draw picks badly
    scores = corrected_scores([ranking], Bootstrap.of(BINARY, labels, np.arange(80)), "auc")
    assert 0.9 < scores.intervals["auc"][0] < scores.auc < 1
