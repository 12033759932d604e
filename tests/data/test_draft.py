import numpy as np
import pandas as pd
import pytest

from kneetune.cli.main import main
from kneetune.data.readers import read_exams
from tests.challenge import FINDINGS, SERIES, labels_of, series_of, uid_of, write_challenge
from tests.dicoms import STORED, volume, write_series
from tests.support import search_without_ray, summary_of

PATIENTS = 14


def check(data, out, *arguments):
    return main(["check", f"data={data}", f"out={out}", *arguments])


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    """Every patient has both knees in one study, in one flat folder, with a localizer and two sagittal echoes.

    Patient 0 has a repeated coronal series, and patient 1's left coronal series lacks a slice.
    """
    root, random = tmp_path_factory.mktemp("hospital"), np.random.default_rng(0)
    lines = ["Radiology audit", "MRN;Name;Side;ACL tear"]
    for patient in range(PATIENTS):
        who = {"PatientID": f"0077{patient:02d}XQ", "PatientName": f"Nemo^{patient}", "PatientBirthDate": "19710203"}
        who |= {"StudyInstanceUID": f"1.2.{patient + 1}", "StudyDate": "20240102"}

        def add(number, plane, description, patient=patient, who=who, **tags):
            image = volume(random.integers(999, size=(8, 8, 8), dtype=np.uint16), (2.0, 2.0, 2.0))
            return write_series(
                root / "export" / f"study{patient}", image, STORED[plane], prefix=f"{number}-{tags.get('EchoTime')}",
                SeriesNumber=number, SeriesInstanceUID=f"1.3.{patient + 1}.{number}", SeriesDescription=description,
                **who, **tags,
            )  # fmt: skip

        add(1, "axial", "Scout")
        for start, side in ((10, "L"), (20, "R")):
            for echo in (12, 48):
                add(start, "sagittal", "SAG T2 MAP", Laterality=side, EchoTime=echo)
            files = add(start + 1, "coronal", "COR PD", Laterality=side)
            if patient == 0:
                add(start + 2, "coronal", "COR PD", Laterality=side)
            if (patient, side) == (1, "L"):
                files[3].unlink()
            torn = "yes" if (patient + (side == "L")) % 2 else "no"
            lines.append(f"{who['PatientID']};{who['PatientName']};{'Left' if side == 'L' else 'Right'};{torn}")
    (root / "labels.csv").write_text("\n".join([*lines, "9999XQ;Nemo^x;Left;no"]))
    return root


def test_a_hospital_export_goes_from_check_to_a_search(hospital, tmp_path, capsys):
    before = {file: file.stat().st_ctime_ns for file in hospital.rglob("*")}
    assert check(hospital / "export", tmp_path / "check", f"labels={hospital / 'labels.csv'}") == 0
    manifest = tmp_path / "check" / "manifest.csv"
    draft = pd.read_csv(manifest)
    assert list(draft) == ["id", "patient", "side", "coronal", "sagittal", "acl tear", "note"]
    assert (len(draft), draft["patient"].nunique(), draft["acl tear"].count()) == (28, PATIENTS, 28)
    assert draft["note"].str.contains(r"sagittal: chose .*echo 12\) over").all()
    assert draft["note"].str.contains(r"coronal: chose 'COR PD' \(series \d2").sum() == 2
    (damaged,) = draft.loc[draft["coronal"].isna(), "note"]
    assert "slices missing" in damaged

    draft.drop(columns="patient").to_csv(manifest, index=False)  # the headers alone must keep patients together
    keys = ["trial.augment_p=0.5", "trial.epochs=1", "trial.image_size=16", "trial.crop_mm=12", "planes=[sagittal]"]
    assert search_without_ray(manifest, tmp_path / "run", *keys)["split_by"] == "patient"
    splits = pd.read_csv(tmp_path / "run" / "splits.csv").merge(draft[["id", "patient"]], on="id")
    assert splits["split"].nunique() == 3
    assert splits.groupby("patient_y")["split"].nunique().max() == 1

    printed = capsys.readouterr().out
    assert all(text in printed for text in ("Scout", "set aside", "SAG T2 MAP", "line 31: fits no exam"))
    written = [printed.encode(), *(file.read_bytes() for file in tmp_path.rglob("*.*") if file.suffix != ".png")]
    assert not [tag for tag in (b"Nemo", b"007703XQ", b"007703xq", b"19710203") for text in written if tag in text]
    assert before == {file: file.stat().st_ctime_ns for file in hospital.rglob("*")}

    assert check(hospital / "export", tmp_path / "check", f"labels={hospital / 'labels.csv'}") == 0
    assert "patient" not in pd.read_csv(manifest)  # the edited draft is kept
    assert (tmp_path / "check" / "manifest-2.csv").exists()


def test_a_label_that_could_belong_to_either_knee_is_not_guessed(hospital, tmp_path):
    rows = ["007702XQ,,1", "007703XQ,R,1,02/01/2024", "007704XQ,L,1", "007704XQ,L,0", "007705XQ,L,1,2024-02-01"]
    (tmp_path / "labels.csv").write_text("\n".join(["PatientID,Knee,acl,Date of scan", *rows]))
    check(hospital / "export", tmp_path / "out", f"labels={tmp_path / 'labels.csv'}")
    draft = pd.read_csv(tmp_path / "out" / "manifest.csv")
    assert draft.dropna(subset="acl")["side"].tolist() == ["right"]
    assert [draft["note"].str.contains(text).sum() for text in ("fits several exams", "fit and disagree")] == [2, 1]


def export_of(root, studies, seed=0):
    """Each study is a list of descriptions that start with their plane. A series' folder is named after its own."""
    random = np.random.default_rng(seed)
    for number, descriptions in enumerate(studies):
        for description in descriptions:
            image = volume(random.integers(999, size=(2, 2, 2), dtype=np.uint16))
            who = {"StudyInstanceUID": f"1.2.{number}", "PatientID": f"P{number}"}
            folder = root / f"{number:02d}" / description
            write_series(folder, image, STORED[description.split()[0]], SeriesDescription=description, **who)
    return root


def drafted(root, *arguments):
    """Return the descriptions of the series in each column, and the other cells, in the order of the studies."""
    check(root, root.parent / "out", *arguments)
    newest = max((root.parent / "out").glob("manifest*.csv"), key=lambda file: (len(file.name), file.name))
    draft = pd.read_csv(newest, dtype=str, keep_default_na=False).drop(columns=["id", "patient", "side", "note"])
    paths = draft.filter(regex="^(axial|coronal|sagittal)")
    draft[paths.columns] = paths.map(lambda path: path and path.split("/")[-2].split(maxsplit=1)[1])
    return draft.loc[paths.max(axis=1).sort_values().index].to_dict("list")


def test_a_plane_has_a_column_for_each_series_that_most_exams_have(tmp_path, capsys):
    usual = ["sagittal T1", "sagittal PD FS", "axial PD FS"]
    studies = [usual, [*usual, "sagittal T2*", "coronal PD"], [*usual, "sagittal STIR"], usual]
    studies += [["sagittal T1", "sagittal T2 SPAIR", "axial T1"], ["sagittal T2*", "axial PD FS"], ["sagittal T2*"]]
    assert drafted(export_of(tmp_path / "export", studies)) == {
        "axial": ["PD FS"] * 4 + ["T1", "PD FS"],
        "sagittal_pd_fs": ["PD FS"] * 4 + ["T2 SPAIR", ""],
        "sagittal_t1": ["T1"] * 5 + [""],
    }
    printed = capsys.readouterr().out
    assert "axial: another series stands in for pd_fs in 1 exam: t1 (1)" in printed
    assert "sagittal_pd_fs: another series stands in for pd_fs in 1 exam: t2_fs (1)" in printed
    assert "sagittal_t1: of those, 2 had a spare sagittal series that does not fit: gre (2)" in printed
    assert "side: unknown for 7 of 7 exams" in printed
    assert "left_out.csv: 1 exam with no usable series at all" in printed


def test_a_family_of_contrasts_has_two_columns_only_if_most_exams_have_two_of_it(tmp_path):
    studies = [["coronal T1", f"coronal {other}", "sagittal PD", "sagittal T2"] for other in ("PD FS", "STIR", "T2 FS")]
    studies.append(["coronal STIR", "sagittal T2"])
    assert drafted(export_of(tmp_path / "export", studies)) == {
        "coronal_stir": ["PD FS", "STIR", "T2 FS", "STIR"],
        "coronal_t1": ["T1", "T1", "T1", ""],
        "sagittal_pd": ["PD", "PD", "PD", ""],
        "sagittal_t2": ["T2"] * 4,
    }


def test_the_user_can_choose_the_columns(tmp_path, capsys):
    root = export_of(tmp_path / "export", [["sagittal T1", "sagittal PD FS", "axial one", "axial two"]] * 2)
    assert drafted(root, "series.sagittal=t1", "series.axial=TWO") == {"axial": ["two"] * 2, "sagittal": ["T1"] * 2}
    assert drafted(root, "planes=[sagittal]") == {"sagittal": ["PD FS"] * 2}
    keys = ["planes=[sagittal_t1+axial_b]", "series.axial_b=two"]
    assert drafted(root, *keys) == {"sagittal_t1": ["T1"] * 2, "axial_b": ["two"] * 2}
    for key, remedy in [("planes=[axial_b]", "series.axial_b=TEXT"), ("series.knee=PD", "should start with axial")]:
        assert check(root, tmp_path / "out", key) == 2
        assert remedy in capsys.readouterr().err


def test_a_sheet_of_series_says_what_the_headers_do_not(tmp_path, capsys):
    rows = ["SeriesInstanceUID,Fluid_Sensitive,Fat_Suppression"]
    for study in range(2):
        for fluid in (0, 1):
            uid = f"1.3.{study}.{fluid}"
            image = volume(np.arange(8, dtype=np.uint16).reshape(2, 2, 2) ** (1 + study + 2 * fluid))
            folder = tmp_path / "export" / str(study) / f"series {fluid}"
            write_series(folder, image, "PIR", StudyInstanceUID=f"1.2.{study}", SeriesInstanceUID=uid)
            rows.append(f"{uid},{fluid},{fluid}")
    (tmp_path / "export.csv").write_text("\n".join(rows))
    assert drafted(tmp_path / "export") == {"sagittal_fluid_fs": ["1", "1"], "sagittal_nonfluid": ["0", "0"]}
    (tmp_path / "export.csv").write_text("\n".join([*rows, "1.4,maybe,0"]))
    assert check(tmp_path / "export", tmp_path / "out") == 2
    assert "export.csv, line 6: 'fluid_sensitive' should be 0, 1 or empty" in capsys.readouterr().err


def test_labels_are_copied_unchanged_and_nothing_that_describes_a_patient(tmp_path):
    count = 12
    labels = {
        "acl": ["0.125", "1", "", "0.90"] * 3,
        "kl": ["0", "1", "2", "3"] * 3,
        "tear": ["Intact", "Partial", "Complete"] * 4,
    }
    private = {
        "Surname": ["Nemo", "Ahab"] * 6,
        "Born": [f"1971-02-{number // 2 + 1:02d}" for number in range(count)],
        "Report": [f"Seen by Ishmael;\nknee {number}" for number in range(count)],
    }
    root = export_of(tmp_path / "export", [["axial PD"]] * count)
    pd.DataFrame({"PatientID": [f"P{number}" for number in range(count)]} | labels | private).to_csv(
        root / "labels.csv", index=False
    )
    assert drafted(root) == {"axial": ["PD"] * count} | labels
    targets = read_exams(tmp_path / "out" / "manifest.csv").targets
    assert (targets["kl"].grades, targets["tear"].classes) == ((0, 1, 2, 3), ("complete", "intact", "partial"))


def test_a_doubt_about_the_sheets_is_answered_with_what_to_type(tmp_path, capsys):
    root = export_of(tmp_path / "export", [["axial PD"]] * 2)
    (root / "form.csv").write_text("StudyInstanceUID,acl\n1.2.0,0.5\n1.2.1,0.5")
    (root / "first.csv").write_text("StudyInstanceUID,acl\n1.2.0,0\n1.2.1,1")
    assert drafted(root)["acl"] == ["0", "1"]
    assert summary_of(tmp_path / "out")["exams"] == 2

    (root / "second.csv").write_text("StudyInstanceUID,acl\n1.2.0,1\n1.2.1,0")
    assert check(root, tmp_path / "out") == 2
    assert f"add labels={root / 'first.csv'} or labels={root / 'second.csv'}" in capsys.readouterr().err
    assert check(root / "second.csv", tmp_path / "out") == 2
    assert f"`kneetune check data={root} labels={root / 'second.csv'}`" in capsys.readouterr().err
    assert main(["search", f"data={root}", "dry_run=true", "cluster=none"]) == 2
    assert f"`kneetune check data={root}` drafts one" in capsys.readouterr().err


def test_a_challenge_is_drafted_from_its_folder_alone(tmp_path, capsys):
    numbers = range(21)
    check(write_challenge(tmp_path / "knees", numbers), tmp_path / "out")
    draft = pd.read_csv(tmp_path / "out" / "manifest.csv", index_col="id", dtype=str, keep_default_na=False)
    findings = [finding.lower() for finding in FINDINGS]
    assert list(draft) == ["patient", "side", *SERIES, *findings, "note"]
    for number in numbers:
        row = draft.loc[uid_of(number)]
        assert row[findings].tolist() == labels_of(number)
        folders = {column: row[column].split("/")[-2] for column in SERIES if row[column]}
        assert folders == {column: f"{uid_of(number)}.{SERIES.index(column) + 1}" for column in series_of(number)}
    printed = capsys.readouterr().out
    assert "side: unknown for 12 of 21 exams" in printed
    assert "'report' was not copied: it holds free text" in printed


def test_a_challenge_goes_from_check_to_predict_with_a_network_for_each_series(tmp_path, capsys):
    root = write_challenge(tmp_path / "knees", range(112))
    assert check(root, tmp_path / "check") == 0
    keys = ["space=joint", "trials=1", "refits=1", "trial.epochs=1", "trial.image_size=16"]
    summary = search_without_ray(tmp_path / "check" / "manifest.csv", tmp_path / "run", *keys)
    findings = [finding.lower() for finding in FINDINGS]
    assert sorted(summary["tasks"]) == sorted(findings)
    assert summary["search"]["trials"] == {"finished": 2 * len(SERIES)}  # a trial and its refit
    assert capsys.readouterr().out.count("12 tasks") >= len(SERIES)

    new = range(200, 207)
    write_challenge(tmp_path / "new", new, name="test", absent=["axial"])
    assert main(["predict", str(tmp_path / "run"), f"data={tmp_path / 'new'}", f"out={tmp_path / 'out'}"]) == 0
    table = pd.read_csv(tmp_path / "out" / "predictions.csv", index_col="id")
    assert table[findings].stack(future_stack=True).between(0, 1).all()
    assert table["planes"].to_dict() == {uid_of(number): "+".join(series_of(number, ["axial"])) for number in new}


def test_new_exams_get_the_contrast_that_a_plain_column_was_trained_on(tmp_path, capsys):
    both = ["sagittal T1", "sagittal PD FS"]
    old = export_of(tmp_path / "old", [both] * 16)
    (old / "labels.csv").write_text("PatientID,acl\n" + "".join(f"P{number},{number % 2}\n" for number in range(16)))
    assert check(old, tmp_path / "check", "series.sagittal=T1") == 0
    keys = ["trial.augment_p=0", "trial.epochs=1", "trial.image_size=16"]
    search_without_ray(tmp_path / "check" / "manifest.csv", tmp_path / "run", *keys)

    new = export_of(tmp_path / "new", [both, [*both, "axial PD"], ["sagittal PD FS"]], seed=1)
    assert main(["predict", str(tmp_path / "run"), f"data={new}", f"out={tmp_path / 'out' / 'new.csv'}"]) == 0
    draft = pd.read_csv(tmp_path / "out" / "manifest.csv")
    assert [path.split("/")[-2] for path in sorted(draft["sagittal"])] == [both[0], both[0], both[1]]
    assert pd.read_csv(tmp_path / "out" / "new.csv")["id"].tolist() == draft["id"].tolist()
    assert "sagittal: contrast is pd_fs, trained on t1" in capsys.readouterr().out
