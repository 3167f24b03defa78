"""Where the true phrases and objects come from, and which jobs the new tables ask for."""

from pathlib import Path
from types import SimpleNamespace as Wildcards

import pytest

from panocap.config.loading import resolve
from panocap.plan import catalogue
from panocap.plan.data import DataPlan
from panocap.plan.features import FeaturePlan
from panocap.plan.grounding import GroundingPlan
from panocap.plan.results import ResultPlan
from panocap.runtime.errors import PanocapError

TEST = Wildcards(split="test")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(**settings):
    config = resolve(settings)
    return GroundingPlan(
        ResultPlan(FeaturePlan(DataPlan(config, catalogue.remotes(config, False))))
    )


def test_phrases_are_downloaded_mirrored_or_read_in_place():
    flickr = {"source": "flickr8k"}
    assert plan(data=flickr).phrases(TEST) == ["results/coco/downloads/archives/annotations.zip"]
    for folder in ("copy/Sentences", "copy/Annotations"):
        Path(folder).mkdir(parents=True)
    assert (
        plan(data=flickr, mirror="copy").data.remotes["annotations.zip"].url
        == "copy/annotations.zip"
    )
    for source in ("flickr8k", "flickr30k"):
        in_place = plan(data={"source": source, "folder": "copy"})
        assert in_place.phrases(TEST) == ["copy/Sentences", "copy/Annotations"]
        assert not in_place.data.made("phrases")


def test_a_users_files_count_by_their_content():
    def jobs():
        own = plan(data={"phrases": "truth.json", "objects": "truth.json"})
        return {own.read_phrases_job(TEST), own.list_objects_job(TEST)}

    Path("truth.json").write_text("[]")
    before = jobs()
    Path("truth.json").write_text("[{}]")
    assert not jobs() & before


def test_a_data_set_without_annotations_says_what_to_name():
    with pytest.raises(PanocapError, match=r"coco has none.*data\.phrases"):
        plan().read_phrases_job(TEST)
    with pytest.raises(PanocapError, match=r"flickr8k are not known.*data\.objects"):
        plan(data={"source": "flickr8k"}).list_objects_job(TEST)


def test_baselines_need_no_regions_of_their_own():
    assert list(plan(compare=["grid"]).baselines) == ["centre"]
    assert list(plan(compare=["instance"]).baselines) == ["centre", "random", "largest", "ceiling"]


def test_a_claim_reads_the_files_of_its_measure():
    def claims(*measures):
        sides = {"claim": "c", "method": "panoptic", "baseline": "grid"}
        return plan(compare=["grid", "panoptic"], claims=[sides | {"measure": m} for m in measures])

    assert claims("pointing people", "CHAIRi").results.claim_scores("baseline") == [
        f"results/coco/{folder}/grid/seed0/xe.test.jsonl"
        for folder in ("grounding", "hallucination")
    ]
    with pytest.raises(PanocapError, match=r"claims\.0\.measure: it should be CIDEr"):
        claims("F1")
