"""The whole workflow, and exactly what each change runs again."""

import json
import re
import shlex
import zipfile
from contextlib import contextmanager

import pytest

from panocap.evaluation.scores import METRICS
from panocap.plan import fingerprint
from tests.support.makers import DEFAULTS
from tests.support.tree import ROOT

pytestmark = pytest.mark.slow

SCORES = {"score": 4, "score_subset": 4}
DECODING = {"predict": 4, **SCORES}
TRAINING = {"train_xe": 3, "train_scst": 1, **DECODING}
PANOPTIC = {"train_xe": 1, "train_scst": 1, "predict": 2, "score": 2, "score_subset": 2}
SCST = {"train_scst": 1, "predict": 1, "score": 1, "score_subset": 1}
ONE_XE = {"train_xe": 1, "predict": 1, "score": 1, "score_subset": 1}
BACKBONE = {"download_backbone": 1, "check_backbone": 1}
SEGMENTER = {"download_segmenter": 1, "check_segmenter": 1}
TABLES = {"tabulate", "summarise", "compare_methods", "publish", "publish_figures"}
TABLES |= {"plot_scores", "draw_examples", "write_report"}


def reruns(tree, *config):
    plan = tree.plan(config=config)
    return {rule: count for rule, count in plan.items() if rule not in TABLES}


@contextmanager
def edited(path, change):
    before = path.read_text()
    path.write_text(change(before))
    try:
        yield
    finally:
        path.write_text(before)


def test_the_tables_are_filled_and_nothing_is_left_over(finished):
    for name, images in (("table1", 12), ("table3", 3)):
        rows = finished.table(name)
        assert [(r["dataset"], r["method"], r["stage"]) for r in rows][2:] == [
            ("tiny", "PanopticSegAtt", "xe"),
            ("tiny", "PanopticSegAtt", "scst"),
        ]
        assert all(int(row["images"]) == images and float(row["BLEU-1"]) > 20 for row in rows)
        assert all(row[metric] for row in rows for metric in METRICS)
    assert re.search(r"train photos +24 +113287", finished.output)
    assert not list(finished.path.glob("results/**/*.state"))
    assert "Nothing to be done" in finished.run().output


def test_no_stage_loads_a_module_that_its_fingerprint_misses(finished):
    chosen = ["data.sources.coco", "regions.segmenters.annotations", "models.updown"]
    commands = finished.run("--dry-run", "--forceall", "--printshellcmds").output
    lines = [
        shlex.split(line.partition("env ")[2])
        for line in commands.splitlines()
        if "-m panocap.stages" in line
    ]
    hashes = {line[-3]: json.loads(line[-2]).get("code") for line in lines}
    seen = set()
    for stage, loaded in map(json.loads, (finished.path / "loaded.jsonl").read_text().splitlines()):
        if hashes.get(stage):
            options = [
                (f"panocap.stages.{stage}", *extra)
                for extra in ([], *([f"panocap.{c}"] for c in chosen))
            ]
            covered = fingerprint.modules(
                next(r for r in options if fingerprint.code_hash(r) == hashes[stage])
            )
            assert set(loaded) - {"panocap.config"} <= covered, stage
            seen.add(stage)
    assert {
        "list_images",
        "segment",
        "extract_features",
        "train_xe",
        "train_scst",
        "predict",
        "score",
    } <= seen


@pytest.mark.parametrize(
    ("config", "wanted"),
    [
        (
            ["device=cuda", "threads=2", "save_seconds=1", "xe={rate: 0.02}", "scst={rate: 5e-5}"],
            {},
        ),
        (["decoding={beam: 3}"], DECODING),
        (["scst={rate: 1e-4}"], SCST),
        (["xe={rate: 1e-3}"], TRAINING),
        (["dense={iou: 0.3}"], {"split_dense": 1, "score_subset": 4}),
        (
            ["regions={stuff: deeplab}"],
            {**SEGMENTER, "segment": 2, "merge_stuff": 2, "extract_features": 2, **PANOPTIC},
        ),
        (
            ["features={default: {backbone: timm/resnet18.a1_in1k}}"],
            {**BACKBONE, "extract_features": 4, **TRAINING},
        ),
        (["seeds=[0, 1]"], TRAINING),
        (["compare=[detection, instance, panoptic, panoptic_single]"], PANOPTIC),
        (["methods={instance: {xe: {epochs: 9}}}"], ONE_XE),
        (["methods={instance: {name: Renamed}}"], {}),
        (
            ["features={literal: {pooling: literal}}", "methods={instance: {recipe: literal}}"],
            {**BACKBONE, "extract_features": 2, **ONE_XE},
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_changed_setting(config, wanted, finished):
    assert reruns(finished, *config) == wanted


@pytest.mark.parametrize(
    ("module", "wanted"),
    [
        ("evaluation/scores", SCORES),
        ("evaluation/java", SCORES),
        ("models/beam", DECODING),
        ("training/reward", SCST),
        ("models/updown", TRAINING),
        ("regions/segmenters/light", {}),
        ("config", {}),
    ],
)
def test_changed_code(module, wanted, finished):
    with edited(finished.path / f"panocap/{module}.py", lambda text: text + "CHANGED = 1\n"):
        assert reruns(finished) == wanted


def test_comments_docstrings_and_touches(finished):
    for pattern in ("panocap/**/*.py", "workflow/**/*.smk", "config/*.yaml", "envs/*", "Snakefile"):
        for path in finished.path.glob(pattern):
            path.touch()
    with edited(
        finished.path / "panocap/files.py",
        lambda text: "# Why.\n" + text.replace('"""Wr', '"""New. Wr'),
    ):
        assert finished.plan() == {}


def test_another_data_set_and_back(finished):
    finished.run(
        "results/table1.csv", config=["name=other", "compare=[instance]", "regions={shards: 1}"]
    )
    assert finished.table()[0]["dataset"] == "other"
    assert finished.plan() == {"publish": 1}
    finished.run()
    assert finished.table()[0]["dataset"] == "tiny"


def test_every_setting_reaches_a_stage(finished):
    """The keys of every section stand in the commands of the jobs that the config can plan."""
    text = ""
    for things, stuff in (("mask_rcnn", "deeplab"), ("light", "eomt")):
        config = [
            f"regions={{things: {things}, stuff: {stuff}}}",
            "segmenters={light: {heads: fit}}",
        ]
        text += finished.run("--dry-run", "--forceall", "--printshellcmds", config=config).output

    def keys(section):
        return {
            k
            for key, value in section.items()
            for k in (keys(value) if isinstance(value, dict) else [key])
        }

    missing = {key for key in keys(DEFAULTS.model_dump()) if f'"{key}"' not in text}
    # These choose the jobs and their files, or reach a stage under another name.
    workflow = "".join(path.read_text() for path in (ROOT / "workflow/rules").glob("*.smk"))
    assert not {key for key in missing if not re.search(rf"\.{key}\b", workflow)}


def test_the_submission_for_the_test_server(finished):
    output = finished.run("results/submission.zip").output
    with zipfile.ZipFile(finished.path / "results/submission.zip") as archive:
        captions = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    assert {name: len(content) for name, content in captions.items()} == {
        "captions_val2014_panoptic_results.json": 6 + 4 + 12,
        "captions_test2014_panoptic_results.json": 8,
    }
    assert captions["captions_test2014_panoptic_results.json"][0]["image_id"] == 4_000_000
    assert "the server will refuse it" in output and finished.plan() == {}
