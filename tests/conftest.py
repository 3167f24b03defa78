import os
import warnings
from pathlib import Path

import pytest
import torch

from panocap.config.starting import STARTER
from panocap.io.weights import locate
from panocap.models.file import ModelFile
from panocap.runtime.errors import PanocapError
from tests.support.server import serve
from tests.support.tree import ROOT

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def samples():
    """The folder of real photos and captions, which is not part of the project."""
    if not os.environ.get("PANOCAP_SAMPLES"):
        pytest.skip("set PANOCAP_SAMPLES to a folder with coco-mini/, flickr8k/ and scoring/")
    return Path(os.environ["PANOCAP_SAMPLES"]).absolute()


@pytest.fixture
def starter(tmp_path_factory, monkeypatch):
    """The shipped model's file. Where the hub lacks CLIP, a ViT of the same width stands in."""
    weights = os.environ.get("PANOCAP_WEIGHTS", ROOT / "resources/weights")
    monkeypatch.setenv("PANOCAP_WEIGHTS", str(weights))  # So that no workspace fetches it again.
    file = ModelFile.read(STARTER)
    try:
        locate(file.recipe["features"]["overview"])
    except PanocapError as error:
        warnings.warn(f"The starter is tested with another overview: {error}", stacklevel=1)
        file.recipe["features"]["overview"] = "google/vit-base-patch16-224"
        file.write(copy := tmp_path_factory.mktemp("starter") / STARTER.name)
        return copy
    return STARTER


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    with serve(tmp_path / "served") as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has all that any test needs, so a skip there would hide a fault."""
    report = yield
    if report.skipped and os.environ.get("PANOCAP_NO_SKIPS"):
        report.outcome = "failed"
    return report


def pytest_collection_modifyitems(items):
    """The longest tests start first, so that no worker is left alone with one at the end."""
    longest = ("test_slurm.py", "test_install.py", "test_kills_change_nothing")
    items.sort(key=lambda item: not any(name in item.nodeid for name in longest))
