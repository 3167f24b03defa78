"""Where the true phrases and objects come from, and which jobs the new tables ask for."""

from pathlib import Path
from types import SimpleNamespace as Wildcards

import pytest

from panocap.config.loading import resolve
from panocap.plan.data import DataPlan
from panocap.plan.features import FeaturePlan
from panocap.plan.results import ResultPlan
from panocap.runtime.errors import PanocapError

TOPIC = Wildcards(topic="grounding")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(**settings):
    return ResultPlan(FeaturePlan(DataPlan(resolve(settings))))


def test_phrases_are_downloaded_mirrored_or_read_in_place():
    flickr, archive = {"source": "flickr8k"}, "annotations.zip"
    downloaded = plan(data=flickr).data.reading("phrases")
    assert downloaded.made == [f"results/coco/downloads/archives/{archive}"]
    assert downloaded.sources[0]["phrases"] == downloaded.made
    for folder in ("copy/Sentences", "copy/Annotations"):
        Path(folder).mkdir(parents=True)
    assert (
        plan(data=flickr, mirror="copy").data.single("").remotes[archive].url == f"copy/{archive}"
    )
    for source in ("flickr8k", "flickr30k"):
        in_place = plan(data={"source": source, "folder": "copy"}).data.reading("phrases")
        assert in_place.sources[0]["phrases"] == ["copy/Sentences", "copy/Annotations"]
        assert not in_place.made


def test_a_users_files_count_by_their_content():
    def jobs():
        own = plan(data={"phrases": "truth.json", "objects": "truth.json"})
        return {str(own.data.reading(role).depends) for role in ("phrases", "objects")}

    Path("truth.json").write_text("[]")
    before = jobs()
    Path("truth.json").write_text("[{}]")
    assert not jobs() & before


def test_a_data_set_without_annotations_says_what_to_name():
    with pytest.raises(PanocapError, match=r"coco has none.*data\.phrases"):
        plan().data.reading("phrases")
    with pytest.raises(PanocapError, match=r"flickr8k are not known.*data\.objects"):
        plan(data={"source": "flickr8k"}).data.reading("objects")


def test_baselines_need_no_regions_of_their_own():
    assert list(plan(compare=["grid"]).baselines(TOPIC)) == ["centre"]
    assert list(plan(compare=["instance"]).baselines(TOPIC)) == [
        "centre",
        "random",
        "largest",
        "ceiling",
    ]


def test_a_claim_reads_the_files_of_its_measure():
    def claims(*measures):
        sides = {"claim": "c", "method": "panoptic", "baseline": "grid"}
        return plan(compare=["grid", "panoptic"], claims=[sides | {"measure": m} for m in measures])

    assert claims("pointing people", "CHAIRi").claim_scores("baseline") == [
        f"results/coco/{folder}/grid/seed0/xe.test.jsonl"
        for folder in ("grounding", "hallucination")
    ]
    with pytest.raises(PanocapError, match=r"claims\.0\.measure: it should be CIDEr"):
        claims("F1")
