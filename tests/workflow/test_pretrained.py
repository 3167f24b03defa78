"""Pretrained models as methods, through every rule, on tiny seeded bases."""

import json

import pytest
import yaml

from panocap.api import Captioner, Run
from tests.support.bases import tiny_base
from tests.support.tree import Tree

pytestmark = pytest.mark.slow
TABLES = ("table1", "hallucination", "grounding", "controls")


def test_a_base_is_a_row_of_every_table_as_it_comes_and_trained(tmp_path):
    short = {"epochs": 1, "max_words": 3}
    tuned = {"model": tiny_base(tmp_path / "llava", "llava"), "attend": [["grid"], ["things"]]}
    tuned |= {"xe": short, "decoding": {"max_words": 3}}
    plain = {"model": tiny_base(tmp_path / "blip", "blip"), "decoding": {"max_words": 3, "beam": 1}}
    config = {"compare": ["plain", "tuned"], "regions": {"shards": 1}, "devices": 2}

    def configure(**changes):
        methods = {"plain": plain | changes, "tuned": tuned}
        (tmp_path / "own.yaml").write_text(yaml.safe_dump(config | {"methods": methods}))

    tree = Tree(tmp_path)
    tree.configs.append(tmp_path / "own.yaml")
    configure(train=True)
    refused = tree.run(check=False).output
    assert "panocap trains only" in refused and "Traceback" not in refused
    assert not (tmp_path / "loaded.jsonl").exists()

    configure(train=False)
    targets = [*(f"results/{table}.csv" for table in TABLES), "results/report.html"]
    tree.run(*targets)
    for table in TABLES:
        rows = [(row["method"], row["stage"]) for row in tree.table(table)]
        assert rows[:2] == [("plain", "start"), ("tuned", "xe")]
    assert "blip has no record" in (tmp_path / "results/table1.md").read_text()

    run, folder = Run(tmp_path), tmp_path / "results/tiny"
    first = json.loads((folder / "predictions/plain/seed0/start.test.json").read_text())[0]
    captioner, photo = (
        Captioner.load(plain["model"], precision="fp32"),
        run.photo(first["image_id"]),
    )
    [result] = captioner.caption(photo.image(), max_words=3, check=False)
    assert result.caption == first["caption"]
    assert str(tmp_path).encode() not in (folder / "models/tuned/seed0/xe.safetensors").read_bytes()

    configure(train=False, settings={"prompt": "a photo of"})
    again = tree.plan(*targets)
    assert again["prompt_base"] == 1 and not {"train_xe", "extract_features"} & again.keys()
