import numpy as np
import pytest

from kneetune.data.formats.contrast import WEIGHTINGS, Contrast, ContrastTags, contrast_of
from kneetune.data.formats.folder import Folder
from tests.dicoms import volume, write_series

DESCRIPTIONS = {
    "t1": ["SAG T1", "t1_tse_cor", "T1W_TSE", "eT1W", "CORT1", "Sag T1 FSE", "T1 SE non FS", "t1_vibe", "3D T1 FFE"],
    "t1_fs": ["t1_tse_fs_sag", "AX T1 FAT SAT +C", "T1W_SPIR"],
    "pd": ["Sag PD FSE", "PDW_TSE", "pd_tse_sag", "COR_IW_TSE", "SAG DP", "Proton", "SAG PD no fat sat", "RT2 PD"],
    "pd_fs": [
        "pd_tse_fs_sag", "SAG PD FS", "PDW_SPAIR", "CORPDFS", "Ax PD FSE FatSat", "SAG DP FAT-SAT", "PD F/S", "FS PD",
        "WATER: Sag PD Flex", "pdfs_tra", "SAG FSPD", "3T 2D PD fat suppressed",
    ],
    "t2": ["T2W_TSE", "Sag T2 FRFSE", "t2_tse_tra", "SAG T2 lower"],
    "t2_fs": ["AX T2FS", "T2W SPAIR", "t2_tse_fs_cor"],
    "stir": ["COR STIR", "t1_tirm_cor", "T2 STIR FS"],
    "gre": ["SAG T2*", "t2_me2d_tra", "T2W_FFE", "Ax MERGE"],
    "gre_fs": ["SAG_3D_DESS_WE", "t2_de3d_we_sag"],
    "map": ["SAG_T2_MAP", "T1rho"],
    "fs": ["SAG FS"],
    "": ["", "KNEE", "Series 12", "FSE", "PD+T2 TSE", "updated", "offset"],
}  # fmt: skip


@pytest.mark.parametrize("name", DESCRIPTIONS)
def test_descriptions_in_many_spellings(name):
    found = {text: contrast_of(ContrastTags(description=text)).name for text in DESCRIPTIONS[name]}
    assert found == dict.fromkeys(DESCRIPTIONS[name], name)


@pytest.mark.parametrize(
    ("name", "tags"),
    [
        ("t1", {"RepetitionTime": 550, "EchoTime": 12}),
        ("pd", {"RepetitionTime": 2500, "EchoTime": 30, "ScanOptions": ["SAT_GEMS", "NPW"]}),
        ("pd_fs", {"RepetitionTime": 2500, "EchoTime": 30, "ScanOptions": ["FAST_GEMS", "FS"]}),
        ("pd_fs", {"RepetitionTime": 2500, "EchoTime": 30, "ScanOptions": "SFS", "InversionTime": 160}),
        ("stir", {"RepetitionTime": 4000, "EchoTime": 40, "InversionTime": 160}),
        ("t2", {"RepetitionTime": 3000, "EchoTime": 90, "SeriesDescription": "PD+T2"}),
        ("t2_fs", {"AcquisitionContrast": "T2", "SpectrallySelectedSuppression": "FAT"}),
        ("pd_fs", {"SeriesDescription": "PD mDIXON", "ImageType": ["DERIVED", "PRIMARY", "W"]}),
        ("", {"SeriesDescription": "PD mDIXON", "ImageType": ["DERIVED", "PRIMARY", "F"]}),
        ("gre", {"RepetitionTime": 20, "EchoTime": 5, "ScanningSequence": "GR"}),
        ("pd", {"SeriesDescription": "PD", "RepetitionTime": [1, 2], "InversionTime": ""}),
    ],
)
def test_headers_say_what_a_description_does_not(tmp_path, name, tags):
    write_series(tmp_path, volume(np.ones((2, 2, 2), np.uint16)), "LPS", **tags)
    (series,), unreadable = Folder(tmp_path).dicom
    assert (series.contrast.name, unreadable) == (name, [])


def test_a_contrast_is_found_again_by_its_name():
    contrasts = {Contrast(weighting, fat) for weighting in WEIGHTINGS for fat in (False, True)} - {Contrast("stir")}
    assert {Contrast.named(contrast.name) for contrast in contrasts} == contrasts
    assert Contrast.named("dess") is None
