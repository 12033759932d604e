import os
import signal
from pathlib import Path

import pytest

from kneetune.data.phantom_volumes import write_volumes
from kneetune.data.phantoms import write_phantoms
from kneetune.trainables.device import configure_process
from tests.support import GRID, search_without_ray


def pytest_collection_modifyitems(items):
    """Start with the searches on Ray, which take longest, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name != "test_on_ray.py")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["KNEETUNE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["RAY_ADDRESS"] = "local"  # never a cluster that this account has launched
    # A shell starts a background job with Ctrl-C ignored, and the searches under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def one_thread():
    """A search in this process sets its own count, and the order of sums depends on it."""
    configure_process(1)


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    root = tmp_path_factory.mktemp("phantoms")
    write_phantoms(root, train=60, valid=20, size=24, slices=(2, 4))
    return root


@pytest.fixture(scope="session")
def volumes(tmp_path_factory):
    root = tmp_path_factory.mktemp("volumes")
    write_volumes(root, count=15, slices=8, size=24)
    return root


@pytest.fixture(scope="session")
def finished_run(phantoms, tmp_path_factory):
    """A small search over two planes. Tests that change it work on a copy."""
    out = tmp_path_factory.mktemp("finished") / "run"
    search_without_ray(phantoms, out, *GRID)
    return out


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("KNEETUNE_TEST_DATA", "/nonexistent"))
    if not folder.is_dir():
        pytest.skip("KNEETUNE_TEST_DATA does not name a folder of real data")
    return folder
