import json
import resource
import sys

import pytest
from filelock import FileLock

from tests.support.makers import DEFAULTS, architecture, changed, training_files
from tests.support.tree import ROOT, command
from tests.workflow import kills


@pytest.mark.slow
def test_kills_change_nothing(tmp_path):
    hit, printed = kills.trial(tmp_path, [*kills.LONG, "train_xe", "score"])
    assert len(hit) >= 5 and "resuming after" in printed


@pytest.fixture
def train(tmp_path):
    """Runs the train_xe stage as a rule does."""
    inputs = training_files(tmp_path) | {"vocabulary": tmp_path / "vocabulary.json"}
    options = {"device": "cpu", "save_seconds": 0, "curves": tmp_path / "curves"}
    outputs = {"model": tmp_path / "model", "history": tmp_path / "history"}
    call = json.dumps(
        {"wildcards": [], "options": options, "input": inputs, "output": outputs}, default=str
    )

    def run(rate=0.01, **options):
        schedule = changed(DEFAULTS.xe, epochs=1, batch_images=4, rate=rate).model_dump()
        job = {
            "architecture": architecture().model_dump(),
            "schedule": schedule,
            "seed": 0,
            "precision": "fp32",
        }
        line = [
            sys.executable,
            "-m",
            "panocap.stages",
            call,
            "train_xe",
            json.dumps(job),
            tmp_path / "log",
        ]
        done = command(*line, check=False, cwd=ROOT, **options)
        assert "Traceback" not in done.output
        return done

    return run


def test_state_is_resumed_only_for_the_same_settings_and_inputs(train, tmp_path):
    assert "resuming" not in train().output
    assert "resuming" not in train(rate=0.02).output
    assert "resuming after 4 of 4" in train().output
    captions = tmp_path / "captions.jsonl"
    captions.write_text(captions.read_text().replace("two dogs", "two red dogs"))
    assert "resuming" not in train().output


def test_a_full_disk_is_named_and_loses_nothing(train, tmp_path):
    train()
    model = (tmp_path / "model").read_bytes()
    # To a writer, a limit on file size is a disk that fills up halfway through.
    done = train(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    assert (
        done.returncode == 1
        and f"{tmp_path}/model: " in done.output
        and "Free some space" in done.output
    )
    assert (tmp_path / "model").read_bytes() == model and not list(tmp_path.glob(".*.partial"))


def test_a_job_that_is_started_twice(train, tmp_path):
    with FileLock(tmp_path / "log.lock"):
        done = train()
    assert done.returncode == 1 and "Another job is already making" in done.output
    assert not (tmp_path / "model").exists()
