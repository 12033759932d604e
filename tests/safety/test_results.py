"""Results that are wrong, or that say more than they show."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import kneetune
from kneetune.cli.main import main
from kneetune.search.selection import regression
from kneetune.search.selection.uncertainty import resample
from tests.made_up import MadeUpRun, noise
from tests.support import ONE_TRIAL, plan_for, search_without_ray, summary_of, write_stack

ONE_EPOCH = [*ONE_TRIAL, "trial.epochs=1"]
LABELS = np.arange(400) % 2.0
TUNING = np.arange(400) < 200


def true_test_auc(run, data):
    labels = pd.read_csv(data / "valid-acl.csv", header=None)[1]
    return roc_auc_score(labels, kneetune.load(run).predict(data / "valid")["acl"])


def test_a_run_that_is_trained_again_is_scored_again(phantoms, tmp_path):
    search_without_ray(phantoms, tmp_path, *ONE_EPOCH)
    first_outputs = (tmp_path / "test.parquet").read_bytes()
    shutil.rmtree(tmp_path / "trials")
    summary = search_without_ray(phantoms, tmp_path, *ONE_EPOCH, "seed=1")
    assert summary["tasks"]["acl"]["test"]["auc"] == pytest.approx(true_test_auc(tmp_path, phantoms))

    (tmp_path / "test.parquet").write_bytes(first_outputs)  # as a copy from another run would be
    assert main(["select", str(tmp_path)]) == 2
    assert search_without_ray(phantoms, tmp_path, *ONE_EPOCH, "seed=1") == summary


@pytest.mark.filterwarnings("ignore:unlike the training exams")
def test_the_same_weights_are_scored_again_on_other_test_images(phantoms, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    search_without_ray(data, tmp_path / "run", *ONE_EPOCH)
    shutil.rmtree(tmp_path / "run/trials")
    for seed, file in enumerate(data.glob("valid/axial/*.npy")):
        write_stack(file, seed)
    summary = search_without_ray(data, tmp_path / "run", *ONE_EPOCH)
    assert summary["tasks"]["acl"]["test"]["auc"] == pytest.approx(true_test_auc(tmp_path / "run", data))


def selected(path, planes, separation, labels=LABELS, values=(0.5,)):
    """`separation(spec)` is how far apart the classes lie, for every exam or for each."""

    def outputs(spec, epoch):
        return expit(separation(spec) * labels + noise(spec, epoch, len(labels)))

    run = MadeUpRun(path, {"acl": labels}, planes, "augment_p", list(values), outputs).finish()
    assert main(["select", str(run)]) == 0
    return summary_of(run)["tasks"]["acl"]


@pytest.mark.parametrize("on_test", [-1.5, 1.2])
def test_a_network_that_is_below_chance_on_the_tuning_split_is_not_turned_round(tmp_path, capsys, on_test):
    found = selected(tmp_path, ["axial"], lambda spec: np.where(TUNING, -0.3, on_test))
    assert found["planes"]["axial"]["weight"] > 0
    assert found["test"]["auc"] == pytest.approx(found["planes"]["axial"]["test"]["auc"])
    assert "Results\n\nacl: This model may be no better than chance" in capsys.readouterr().out
    answer = (tmp_path / "report.html").read_text().partition('class="answer"')[2].partition("</article>")[0]
    assert "no better than chance" in answer and "to report" not in answer
    assert "no better than chance" in yaml.safe_load((tmp_path / "export/ensemble.yaml").read_text())["notes"][0]


def test_a_plane_that_does_not_help_gets_no_weight_and_a_good_model_no_caution(tmp_path):
    found = selected(tmp_path, ["axial", "coronal"], lambda spec: 2 if spec.cell.plane == "axial" else -0.5)
    assert (found["planes"]["axial"]["weight"] > 0, found["planes"]["coronal"]["weight"]) == (True, 0)
    assert found["cautions"] == []


def test_a_test_split_that_is_too_small_says_so(tmp_path):
    labels = np.where(TUNING, LABELS, np.arange(400) > 395)
    (caution,) = selected(tmp_path, ["axial"], lambda spec: 2, labels)["cautions"]
    assert "too small to judge by: it has 4 positive" in caution


@pytest.mark.parametrize("seed", range(8))
def test_the_regression_is_the_best_one_without_negative_weights(seed):
    random = np.random.default_rng(seed)
    labels, shared = (np.arange(60) < 20).astype(float), random.normal(size=(60, 1)) * seed
    inputs = expit(labels[:, None] * random.normal(0.7, 1, 5) + shared + random.normal(size=(60, 5)))
    counts = resample(np.arange(60), 10)
    fitted = regression.fit(inputs[:, None, None], labels[:, None], counts)
    assert (fitted.weights >= 0).all()
    for draw, weights in enumerate(counts.T.astype(float)):
        x = logit(inputs) - np.average(logit(inputs), axis=0, weights=weights)
        x /= np.sqrt(np.average(x**2, axis=0, weights=weights))

        def loss(beta, x=x, weights=weights):
            z = x @ beta[:-1] + beta[-1]
            return weights @ (np.logaddexp(0, z) - labels * z) + beta[:-1] @ beta[:-1] / 2

        best = minimize(loss, np.zeros(6), bounds=[(0, None)] * 5 + [(None, None)], tol=1e-13).x
        if best[:-1].any():
            np.testing.assert_allclose(
                fitted(inputs[:, None, None])[:, draw, 0], expit(x @ best[:-1] + best[-1]), atol=1e-4
            )


def test_the_order_of_the_runs_changes_nothing(tmp_path):
    for name, values in (("a", [0.1, 0.2]), ("b", [0.3, 0.4])):
        selected(tmp_path / name, ["axial", "coronal"], lambda spec: 4 * spec.settings.augment_p, values=values)
    for first, second in ("ab", "ba"):
        assert main(["select", str(tmp_path / first), str(tmp_path / second), f"out={tmp_path / first}{second}"]) == 0
    assert "default" in summary_of(tmp_path / "ab")["tasks"]["acl"]["comparisons"]
    for name in ("summary.json", "report.html", "export/ensemble.yaml"):
        assert (tmp_path / "ab" / name).read_text() == (tmp_path / "ba" / name).read_text()


def test_the_reports_mistakes_are_wrong_calls_alone(tmp_path):
    labels = np.arange(40) % 2.0
    values = 0.3 + 0.4 * labels + np.linspace(-0.05, 0.05, 40)
    values[31] = 0.1  # the one mistake
    run = MadeUpRun(tmp_path / "run", {"acl": labels}, ["axial"], "augment_p", [0.5], lambda *_: values)
    write_stack(tmp_path / "a.npy")
    pd.DataFrame({"id": run.ids, "axial": "a.npy"}).to_csv(tmp_path / "exams.csv", index=False)
    assert main(["select", str(run.finish())]) == main(["report", str(tmp_path / "run"), f"data={tmp_path}"]) == 0
    page = (tmp_path / "run/report-patients.html").read_text()
    assert re.findall(r"<figcaption>(exam\d+)", page) == ["exam00031"]


def test_each_backbone_is_exported_with_its_own_mean_and_deviation(phantoms, tmp_path):
    search_without_ray(phantoms, tmp_path / "a", *ONE_EPOCH, "trial.backbone=test_vit")
    preprocessing = yaml.safe_load((tmp_path / "a/export/acl-axial.yaml").read_text())["preprocessing"]
    assert (preprocessing["mean"], preprocessing["deviation"]) == (0.5, 0.5)

    plan = plan_for(phantoms, f"base={tmp_path / 'a'}", *ONE_EPOCH, "vary.backbone=[test_vit,resnet18]")
    (part,) = plan.cells.values()
    assert {(r.settings.backbone, r.settings.pixel_mean) for r in part.trials} == {
        ("test_vit", 0.5),
        ("resnet18", 0.449),
    }
    again = [str(tmp_path / "a"), f"data={phantoms}", f"out={tmp_path / 'b'}", "trial.backbone=resnet18"]
    assert main(["train", *again, "resources.gpus=0"]) == 0
    assert yaml.safe_load((tmp_path / "b/export/acl-axial.yaml").read_text())["preprocessing"]["mean"] == 0.449
