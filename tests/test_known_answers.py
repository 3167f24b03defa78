"""Today's code gives what the first release gave. Never make `stored/` again.

Stores and models are taken over on the strength of these tests: see `make same-results`.
"""

import csv
import json
from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml
from pycocotools import mask as coco_mask
from safetensors.torch import load_file

from panocap.config.loading import resolve
from panocap.config.schema import Architecture
from panocap.data.decoding import decode
from panocap.features.backbones import Backbone
from panocap.features.pooling import photo_features
from panocap.features.store import open_store
from panocap.plan.features import kinds_of
from panocap.regions.region import Region
from panocap.regions.segmenters import load_segmenter
from panocap.regions.stuff import merge_by_parent
from panocap.stages.photos import extract_features
from panocap.stages.predict import predict
from panocap.stages.training import train_scst, train_xe
from tests.support.makers import CPU, DEFAULTS, changed
from tests.support.tree import STORED, first_release

KNOWN = json.loads((STORED / "portrait.json").read_text())
REGIONS = [Region(**fields) for fields in KNOWN["regions"]]
PORTRAIT = files("matplotlib").joinpath("mpl-data/sample_data/grace_hopper.jpg").read_bytes()


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(first_release(tmp_path))
    config = resolve(yaml.safe_load((tmp_path / "small.yaml").read_text()))
    return config, tmp_path / "results/small"


@pytest.mark.slow
def test_regions():
    settings = changed(DEFAULTS.segmenters["light"], detector_size=256, encoder_size=224)
    found = load_segmenter(settings, CPU)(decode(PORTRAIT))
    assert [(r.label, r.kind) for r in found] == [(r.label, r.kind) for r in REGIONS]
    for ours, theirs in zip(found, REGIONS, strict=True):
        assert ours.score == pytest.approx(theirs.score, abs=1e-3)
        assert ours.box == pytest.approx(theirs.box, abs=1)
        assert coco_mask.iou([ours.mask], [theirs.mask], [0]) > 0.99


@pytest.mark.parametrize(
    "backbone",
    [
        name if name == "tiny" else pytest.param(name, marks=pytest.mark.slow)
        for name in KNOWN["features"]
    ],
)
def test_pooled_vectors(backbone):
    recipe = changed(DEFAULTS.features["default"], backbone=backbone, max_side=224, cells=2)
    things = [region for region in REGIONS if region.kind == "things"]
    regions = {"things": things, "stuff": merge_by_parent(REGIONS), "grid": []}
    found = photo_features(Backbone(recipe, CPU)(decode(PORTRAIT)), regions, recipe)
    for view, theirs in KNOWN["features"][backbone].items():
        np.testing.assert_allclose(found[view][:, :16], theirs, rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "regions"), [("things", "annotations.things"), ("stuff", "light/merged"), ("grid", "")]
)
def test_stores(kind, regions, released, tmp_path):
    config, run = released
    under = run / f"regions/{regions}/001.jsonl" if regions else None
    files = run / "images.jsonl", "cpu", tmp_path / "new.zarr", under
    extract_features(config.features["default"], kind, (1, 2), "fp32", *files)
    ours, theirs = open_store(files[2]), open_store(run / f"features/default/{kind}/001.zarr")
    assert (ours.ids, ours.views) == (theirs.ids, theirs.views)
    for view in theirs.views:
        assert np.array_equal(ours.offsets(view), theirs.offsets(view))
        np.testing.assert_allclose(ours.vectors(view), theirs.vectors(view), rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("key", "objective"),
    [
        *((key, "xe") for key in ("encoder_decoder", "soft", "hard", "panoptic")),
        ("panoptic", "scst"),
    ],
)
def test_losses_weights_and_captions(key, objective, released, tmp_path):
    config, run = released
    method, theirs = config.methods[key], run / f"models/{key}/seed0/{objective}.safetensors"
    stores = [path for kind in kinds_of(method) for path in run.glob(f"features/default/{kind}/*")]
    data = {
        "precision": "fp32",
        "captions": run / "captions.jsonl",
        "stores": stores,
        "device": "cpu",
    }
    outputs = {name: tmp_path / name for name in ("curves", "model", "history")}
    common = {"seed": 0, "save_seconds": 100, **data, **outputs}
    if objective == "xe":
        architecture = Architecture(**method.model_dump(include=set(Architecture.model_fields)))
        train_xe(architecture, method.xe, vocabulary=run / "vocabulary.json", **common)
    else:
        train_scst(method.model, method.scst, start=theirs.with_stem("xe"), **common)

    def losses(path):
        return [float(row["loss"]) for row in csv.DictReader(path.read_text().splitlines())]

    known = losses(theirs.with_suffix(".history.csv"))
    assert losses(outputs["history"]) == pytest.approx(known, rel=1e-3, abs=1e-5)
    ours, known = load_file(outputs["model"]), load_file(theirs)
    assert ours.keys() == known.keys()
    # Adam turns a gradient of nearly zero into a whole step, so a few weights follow the CPU.
    gaps = torch.cat([(ours[name] - known[name]).abs().flatten() for name in known])
    assert (gaps < 1e-4).float().mean() > 0.99

    written = {"predictions": tmp_path / "captions", "attention": tmp_path / "attention"}
    predict(method.model, method.decoding, "test", model=theirs, **data, **written)
    known = run / f"predictions/{key}/seed0/{objective}.test.json"
    assert written["predictions"].read_text() == known.read_text()
