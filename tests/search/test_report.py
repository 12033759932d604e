"""report.html, in a real browser."""

import csv
import io
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scipy.special import expit
from tensorboardX.proto.event_pb2 import Event

from kneetune.cli.main import main
from kneetune.runs.folder import RunFolder
from tests.made_up import MadeUpRun, noise
from tests.search.test_sampler import sampled
from tests.support import GRID, UNET, interrupt_after, search_without_ray, summary_of, trials_of

QUIET = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
HOSTILE = '<script>document.title="run"</script><a href="x">'


@pytest.fixture(scope="module")
def opened():
    """Opens a page, and checks that it drew every figure, asked for nothing, logged no error and fits its width."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def open_page(file, width=1200):
            page, faults = browser.new_page(viewport={"width": width, "height": 900}), []
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(file.as_uri())
            assert page.locator(".plot:has(.main-svg)").count() == page.locator(".plot").count() > 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert not faults
            return page

        yield open_page
        browser.close()


def test_the_page_leads_with_the_answer_sorts_and_saves(finished_run, opened):
    page, scores = opened(finished_run / "report.html"), summary_of(finished_run)["tasks"]["acl"]
    assert page.locator(".answer b").all_inner_texts() == [
        f"{scores[k]['auc']:.3f}" for k in ("test", "corrected", "tuning")
    ]
    assert f"ensemble {scores['test']['auc']:.3f}" in page.locator(".legend text").all_text_contents()
    page.get_by_role("button", name="score", exact=True).click()
    column = page.locator(".sortable td:nth-child(7)").all_inner_texts()
    assert list(map(float, column)) == pytest.approx(sorted(trials_of(finished_run)["score"], reverse=True), abs=1e-3)
    for kind, start in (("SVG", b"<svg"), ("PNG", b"\x89PNG")):
        with page.expect_download() as download:
            page.get_by_role("button", name=kind).first.click()
        assert download.value.path().read_bytes().startswith(start)


def test_a_tasks_name_stays_text_and_patients_appear_only_on_request(phantoms, tmp_path, opened):
    with (tmp_path / "exams.csv").open("w", newline="") as file:
        rows = [[f"secret{n}", phantoms / f"train/axial/{n:04d}.npy", n % 2, n % 3 // 2] for n in range(60)]
        csv.writer(file).writerows([["id", "axial", HOSTILE, "=1+1"], *rows])
    run = tmp_path / "run"
    search_without_ray(tmp_path / "exams.csv", run, "vary.augment_p=[0,0.5]", "trial.epochs=1", "compare=true")
    page = opened(run / "report.html", width=390)
    assert (page.title(), page.locator('a[href="x"]').count()) == ("augmentation · kneetune", 0)
    assert page.locator(".answer h3").all_inner_texts() == [HOSTILE, "=1+1"]
    for link in page.locator("a[download]").all():
        cells = [
            cell
            for row in csv.reader(io.StringIO(unquote(link.get_attribute("href").partition(",")[2])))
            for cell in row
        ]
        assert not [cell for cell in cells if cell.startswith("=")]
    assert main(["report", str(run), f"data={tmp_path / 'exams.csv'}"]) == 0
    assert "secret" not in (run / "report.html").read_text().partition("</footer>")[0]
    assert opened(run / "report-patients.html").locator(".images img").count() == 8
    assert main(["report", str(run), f"out={tmp_path / 'exams.csv'}"]) == 2


def test_a_sampled_search_shows_an_importance_and_a_curve_that_stand_out(tmp_path, opened):
    vary = {"lr": {"low": 1e-6, "high": 1e-3, "log": True}}
    assert main(["select", str(sampled(tmp_path, vary, limit=20).finish())]) == 0
    page = opened(tmp_path / "report.html")
    assert page.get_by_text("importances that stand out from shuffled scores").count() == 1
    assert page.locator(".js-fill").count() == 1
    assert page.get_by_role("cell", name="better: +").count() == 1


def test_a_segmentation_shows_loss_by_activation_and_masks(volumes, tmp_path, opened):
    grid = ["trial.boundary=true", "vary.activation=[softmax,none]", "planes=[sagittal]", "trial.epochs=1"]
    search_without_ray(volumes, tmp_path, *UNET, *grid)
    assert main(["report", str(tmp_path), f"data={volumes}"]) == 0
    page = opened(tmp_path / "report-patients.html")
    assert (page.locator(".heatmap-label").count(), page.locator(".images img").count()) == (8, 6)


def test_an_unfinished_run_has_a_page_and_curves_for_tensorboard(phantoms, tmp_path, opened):
    with pytest.raises(KeyboardInterrupt):
        search_without_ray(phantoms, tmp_path, *GRID, refresh=interrupt_after(4))
    assert main(["report", str(tmp_path)]) == 0
    assert opened(tmp_path / "report.html").get_by_text("This search has not ended").count() == 1
    record = next(record for record in RunFolder(tmp_path).records() if record.status == "finished")
    (file,) = tmp_path.glob(f"tensorboard/acl {record.cell.plane} augment_p=0.5 *{record.key}*/*")
    data, scores = file.read_bytes(), []
    while data:  # a length, its checksum, an event, its checksum
        length = int.from_bytes(data[:8], "little")
        scores += [v.simple_value for v in Event.FromString(data[12 : 12 + length]).summary.value if v.tag == "auc"]
        data = data[16 + length :]
    assert scores == pytest.approx([epoch.score for epoch in record.epochs])


@pytest.mark.parametrize(("positives", "shown"), [(262, True), (263, False)])
def test_the_papers_figures_stand_beside_a_run_on_mrnet_only(tmp_path, positives, shown):
    labels = np.random.default_rng(0).permutation(np.arange(1250) < positives).astype(float)
    run = MadeUpRun(
        tmp_path, {"acl": labels}, ["axial"], "augment_p", [0.5], lambda s, e: expit(labels + noise(s, e, 1250))
    )
    assert main(["select", str(run.finish())]) == 0
    assert (
        bool(re.search(r"Azcona.*chosen and reported on valid.*0\.956", (tmp_path / "report.html").read_text()))
        == shown
    )
