"""A pretrained base sees, trains and captions as it did when its stores were first released."""

import numpy as np
import pytest

from tests.known_answers import adapter
from tests.known_answers.answers import (
    ANSWERS,
    assert_close,
    assert_same_weights,
    check,
    is_to_record,
    known,
    sample,
    sketch,
)
from tests.known_answers.inputs import captioned_photos, picture
from tests.known_answers.test_decoders import DECODING, SCST, SIZES, XE
from tests.known_answers.test_features import RECIPE, regions
from tests.support.bases import tiny_base

DESIGN = {"model": "pretrained", "attend": [["grid"], ["things", "stuff"]]}
DESIGN |= {"settings": {"prompt": "?", "cells": 1}}
DESIGN |= {"decoder": SIZES | {"shared_attention": False, "standardise": False}}
SHORT = {"epochs": 2, "max_words": 2, "keep_best": "last"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("data"), captioned_photos()
    for number, record in enumerate(records):
        record["captions"] = [("a", "b c", "d")[number % 3], "e"]
        record["vectors"] = {
            v: np.hstack([rows, rows[:, :4]]) for v, rows in record["vectors"].items()
        }
    return adapter.write_data(folder, records, 1, tiny_base(folder / "base", "idefics3"))


def trained(data, folder):
    """A stored model. It finds its base by the digest that the fixture's stores have noted."""
    if is_to_record(path := ANSWERS / "models/pretrained.safetensors"):
        schedule = XE | SHORT | {"epochs": 25, "rate_decay": 1, "max_words": 3}
        adapter.train_xe(DESIGN, schedule, data, folder / "recorded.safetensors")
        adapter.halve(folder / "recorded.safetensors", path)
    return path


def check_training(name, model):
    weights = {name: sample(tensor, 3) for name, tensor in adapter.read_model(model)[2].items()}
    answer = known(name, {"history": adapter.history_of(model), "weights": weights})
    assert_close(adapter.history_of(model), answer["history"], name, rel=1e-3, abs=1e-4)
    assert_same_weights(weights, answer["weights"], gap=1e-3)


@pytest.mark.certifies("features")
@pytest.mark.parametrize("family", ["idefics3", "llava"])
def test_visual_tokens(family, tmp_path):
    recipe = RECIPE | {"cells": None, "visual_tokens": True, "attributes": True}
    recipe["backbone"] = tiny_base(tmp_path, family)
    [vectors] = adapter.pooled(recipe, [picture(200, 150)], regions())
    check(f"features/{family}", {view: sketch(rows) for view, rows in vectors.items()}, abs=5e-3)


@pytest.mark.certifies("xe pretrained")
@pytest.mark.parametrize("name", ["pretrained", "pretrained-fine-tuned"])
def test_cross_entropy(name, data, tmp_path):
    start = trained(data, tmp_path) if "tuned" in name else None
    schedule = XE | SHORT | {"as_sentences": not start, "learning_rate": 0.005}
    adapter.train_xe(DESIGN, schedule, data, tmp_path / "model", start)
    check_training(f"xe/{name}", tmp_path / "model")


@pytest.mark.certifies("scst pretrained")
def test_self_critical_training(data, tmp_path):
    schedule = SCST | SHORT | {"baseline": "greedy", "temperature": 0.5, "dropout": False}
    adapter.train_scst("pretrained", schedule, data, tmp_path / "model", trained(data, tmp_path))
    assert all(row["reward"] > 0 and row["loss"] for row in adapter.history_of(tmp_path / "model"))
    check_training("scst/pretrained", tmp_path / "model")


@pytest.mark.certifies("xe pretrained", "scst pretrained")
def test_beam_search(data, tmp_path):
    search = DECODING | {"beam": 3, "max_words": 3, "length_penalty": 1, "repetition": 20}
    captions, records = adapter.caption(
        "pretrained", search, data, trained(data, tmp_path), tmp_path
    )
    check("captions/pretrained", {"captions": captions, "records": records}, abs=1.5e-3)


def test_training_goes_on_to_the_same_model(data, tmp_path):
    schedule = XE | SHORT | {"ema": 0.5}
    for name, stops in (("whole", [2]), ("resumed", [1, 2])):
        (tmp_path / name).mkdir()
        for epochs in stops:
            adapter.train_xe(DESIGN, schedule | {"epochs": epochs}, data, tmp_path / name / "model")
    assert (tmp_path / "whole/model").read_bytes() == (tmp_path / "resumed/model").read_bytes()
