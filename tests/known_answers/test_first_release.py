"""Today's code gives what the first release gave. Never make `stored/version1` again."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from tests.known_answers import adapter
from tests.known_answers.inputs import FIRST_RELEASE, PORTRAIT
from tests.support.tree import first_release

REGIONS = FIRST_RELEASE["regions"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(first_release(tmp_path))
    return tmp_path / "results/small"


@pytest.mark.slow
@pytest.mark.certifies("segmenter light")
def test_regions():
    settings = adapter.default("segmenters", "light") | {"detector_size": 256, "encoder_size": 224}
    [regions] = adapter.segment(settings, [adapter.decode(PORTRAIT)])
    for ours, theirs in zip(regions, REGIONS, strict=True):
        assert (ours["label"], ours["kind"]) == (theirs["label"], theirs["kind"])
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-3)
        assert ours["box"] == pytest.approx(theirs["box"], abs=1)
        assert coco_mask.iou([ours["mask"]], [theirs["mask"]], [0]) > 0.99


@pytest.mark.certifies("features")
@pytest.mark.parametrize(
    "backbone",
    [
        name if name == "tiny" else pytest.param(name, marks=pytest.mark.slow)
        for name in FIRST_RELEASE["features"]
    ],
)
def test_pooled_vectors(backbone):
    recipe = adapter.default("features", "default")
    recipe |= {"backbone": backbone, "max_side": 224, "cells": 2}
    things = [region for region in REGIONS if region["kind"] == "things"]
    regions = {"things": things, "stuff": adapter.merged_stuff(REGIONS), "grid": []}
    [vectors] = adapter.pooled(recipe, [adapter.decode(PORTRAIT)], regions)
    for view, theirs in FIRST_RELEASE["features"][backbone].items():
        np.testing.assert_allclose(vectors[view][:, :16], theirs, rtol=3e-3, atol=1e-3)


@pytest.mark.certifies("features")
@pytest.mark.parametrize(
    ("kind", "regions"), [("things", "annotations.things"), ("stuff", "light/merged"), ("grid", "")]
)
def test_stores(kind, regions, run, tmp_path):
    under = run / f"regions/{regions}/001.jsonl" if regions else None
    recipe, store = adapter.first_release_recipe(tmp_path), tmp_path / "new.zarr"
    adapter.extract(recipe, kind, (1, 2), run / "images.jsonl", under, store)
    ids, views = adapter.read_store(store)
    known_ids, known_views = adapter.read_store(run / f"features/default/{kind}/001.zarr")
    assert (ids, views.keys()) == (known_ids, known_views.keys())
    for view, (offsets, vectors) in known_views.items():
        assert np.array_equal(views[view][0], offsets)
        np.testing.assert_allclose(views[view][1], vectors, rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("key", "objective"),
    [
        pytest.param(key, objective, marks=pytest.mark.certifies(f"{objective} {decoder}"))
        for key, objective, decoder in [
            ("encoder_decoder", "xe", "show_tell"),
            ("soft", "xe", "soft_attention"),
            ("hard", "xe", "hard_attention"),
            ("panoptic", "xe", "updown"),
            ("panoptic", "scst", "updown"),
        ]
    ],
)
def test_losses_weights_and_captions(key, objective, run, tmp_path):
    method = adapter.first_release_method(tmp_path, key)
    decoder = method["architecture"]["model"]
    ours, theirs = tmp_path / "model", run / f"models/{key}/seed0/{objective}.safetensors"
    data = {
        "captions": run / "captions.jsonl",
        "vocabulary": run / "vocabulary.json",
        "stores": [p for kind in method["kinds"] for p in run.glob(f"features/default/{kind}/*")],
    }
    if objective == "xe":
        adapter.train_xe(method["architecture"], method["xe"], data, ours)
    else:
        adapter.train_scst(decoder, method["scst"], data, ours, theirs.with_stem("xe"))

    losses, known = ([row["loss"] for row in adapter.history_of(path)] for path in (ours, theirs))
    assert losses == pytest.approx(known, rel=1e-3, abs=1e-5)
    weights, known = (adapter.read_model(path)[2] for path in (ours, theirs))
    assert weights.keys() == known.keys()
    # Adam turns a gradient of nearly zero into a whole step, so a few weights follow the CPU.
    gaps = np.concatenate([np.abs(weights[name] - known[name]).ravel() for name in known])
    assert (gaps < 1e-4).mean() > 0.99

    captions, _ = adapter.caption(decoder, method["decoding"], data, theirs, tmp_path)
    known = run / f"predictions/{key}/seed0/{objective}.test.json"
    assert captions == json.loads(known.read_text())
