import gc
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tpmil.cli.main import main

# Several tests run at once, and teams of threads that spin while they wait would take the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Otherwise each of the processes that the tests start would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# The longest go first, so that none is left to run alone. Meanwhile the tests of the drawn cohort
# compile UMAP, which the later ones then find compiled.
ORDER = "tests/ui/train", "tests/ui/viewer", "tests/ui/slides", "tests/ui", ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share slow fixtures go to one process: those of the drawn cohort, or of a file."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=rank_of)


def rank_of(item):
    if group_of(item) == "cohort":
        return -1
    return next(rank for rank, start in enumerate(ORDER) if item.nodeid.startswith(start))


def group_of(item):
    if {"browser", "cohort"} <= {*item.fixturenames}:
        return "cohort"
    return f"{item.path.parent.name}-{item.path.stem}"


@pytest.fixture(scope="session", autouse=True)
def default_network():
    from tests.encoders import reuse_default_network

    reuse_default_network()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public slides and features that the project may read but not hold."""
    folder = os.environ.get("TPMIL_TEST_DATA")
    if not folder:
        pytest.skip("TPMIL_TEST_DATA is not set, so there is no real data to test on")
    return Path(folder)


@pytest.fixture(autouse=True)
def thawed():
    """A command expects its process to end with it, and exempts all there is from collection."""
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Fixtures that several tests share are made before `home`, and would use the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TPMIL_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Keep every test out of the user's own cache and reviews."""
    monkeypatch.setenv("TPMIL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@dataclass(frozen=True)
class Printed:
    status: int
    said: str
    complaints: list[str]


@pytest.fixture
def tpmil(capsys):
    """Run a command. Any error that would show as a traceback fails the test."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return Printed(end.value.code, printed.out, printed.err.splitlines())

    return run


@pytest.fixture
def encoded(monkeypatch):
    """The size of each batch that an encoder is given in this process."""
    from tpmil.features.encoder import Encoder

    sizes, call = [], Encoder.__call__
    monkeypatch.setattr(Encoder, "__call__", lambda self, x: sizes.append(len(x)) or call(self, x))
    return sizes


@pytest.fixture
def short_epochs(monkeypatch):
    """Ten steps in place of a hundred, where what the default method learns is not the subject."""
    from tpmil.training.methods import METHODS

    monkeypatch.setitem(METHODS, "tpmil", replace(METHODS["tpmil"], least_steps=10))


@pytest.fixture
def tasks(tmp_path):
    """Three slides that are known by their features, and so take no time to analyse."""
    from tests.models import write_features
    from tests.tasks import task_for

    return tuple(task_for(write_features(tmp_path / f"s{n}.pt", seed=n)) for n in range(3))
