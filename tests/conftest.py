import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright

import fedledger  # noqa: F401  It chooses the Keccak library.

pytest.register_assert_rewrite("support", "scripted", "browsing")

from support import OPEN, ROOT, Kubo, devnet, program, serving  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_ignore_collect(collection_path, config):
    """The soak tests run only when named."""
    if collection_path.name == "soak" and not any("soak" in name for name in config.args):
        return True
    return None


@pytest.fixture(scope="session")
def default_run(tmp_path_factory, worker_id):
    """The folder of `fedledger devnet` with no options. Tests must not change it."""
    return _shared_run(tmp_path_factory, worker_id, "default-run")


@pytest.fixture(scope="session")
def open_run(tmp_path_factory, worker_id):
    """The same with open updates."""
    return _shared_run(tmp_path_factory, worker_id, "open-run", *OPEN)


def _shared_run(tmp_path_factory, worker_id, name, *options):
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / name
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            devnet(folder, *options)
    return folder


@pytest.fixture
def open_copy(open_run, tmp_path):
    return Path(shutil.copytree(open_run, tmp_path / "run"))


@pytest.fixture
def run_copy(default_run, tmp_path):
    return Path(shutil.copytree(default_run, tmp_path / "run"))


@pytest.fixture(scope="session")
def served(default_run, tmp_path_factory):
    """`fedledger serve` on a copy of the default run. Tests must not change it."""
    copy = shutil.copytree(default_run, tmp_path_factory.mktemp("served") / "run")
    with serving(copy) as server:
        yield server


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        path = program("chromium", ".tools/chromium")
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def kubo(tmp_path):
    with Kubo(tmp_path / "kubo").daemon() as node:
        yield node


@pytest.fixture
def sites(tmp_path):
    script = ROOT / "examples/hospitals/make_sites.py"
    subprocess.run([sys.executable, script, tmp_path / "sites"], check=True)
    return sorted((tmp_path / "sites").iterdir())
