"""What the jobs of a dry run will cost, going by the jobs that have run in this workspace."""

import json
import math
import re
import shlex
from base64 import urlsafe_b64decode
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from panocap.cache.records import RECORDS
from panocap.cache.storage import size_of
from panocap.io.formats import Json

_NETWORKS = ("segment", "extract_features")
_TRAINING = ("train_xe", "train_scst")
_PACE = ("segmenter", "recipe", "architecture", "decoder", "decoding")  # Keys of a job's settings.
# The rules whose time and files grow with the photos. Others are mostly their start-up.
_GROWING = (
    *(*_NETWORKS, *_TRAINING, "download_photos", "list_images", "read_masks", "merge_stuff"),
    *("import_features", "predict", "score_grounding", "score_controls"),
)


@dataclass
class Job:
    rule: str
    settings: Json
    flags: dict[str, list[str]]
    photos: int = 0  # Of the whole run, or 0 if that is not known.
    # What follows is known of a finished job.
    seconds: float = 0
    computed: float = 0  # The share of its work that it did not take over.
    outputs: list[Path] = field(default_factory=list)

    @classmethod
    def of(cls, rule: str, command: str) -> "Job":
        """A rule of the user's own has no settings, and no flags."""
        words = shlex.split(command.partition("; }; stage ")[2])
        flags: dict[str, list[str]] = {}
        for word in words[2:]:
            if word.startswith("--"):
                flags[word[2:]] = values = []
            else:
                values.append(word)
        return cls(rule, json.loads(words[1]) if words else {}, flags)

    @property
    def log(self) -> Path:
        return Path(*self.flags.get("log", []))

    @property
    def folder(self) -> Path:
        """Of its run, or of its source in a join."""
        return Path(str(self.log).partition("/logs/")[0])

    def share(self) -> float:
        shards = self.settings.get("shard", [0, 1])[1]
        return self.photos / shards if self.rule in _GROWING else 1

    def work(self) -> float:
        return self.share() * self.settings.get("schedule", {}).get("epochs", 1)

    def is_like(self, other: "Job") -> bool:
        return all(self.settings.get(key) == other.settings.get(key) for key in _PACE)


@dataclass(frozen=True)
class Cost:
    seconds: float
    size: float  # Bytes.
    alike: bool  # Whether the record is of the same networks.


def estimate(job: Job, past: list[Job]) -> Cost | None:
    """In proportion to the record that is nearest in size, and of the same networks if any is."""
    known = [other for other in past if other.rule == job.rule and other.work() * other.computed]
    if not (known and job.work()):
        return None

    def growth(other: Job) -> float:
        return job.work() / (other.work() * other.computed)

    near = min(known, key=lambda other: (not job.is_like(other), abs(math.log(growth(other)))))
    # A model is of one size for any number of photos, and its optimiser's state four times that.
    size = size_of(near.outputs, set()) * (
        5 if job.rule in _TRAINING else job.share() / near.share()
    )
    return Cost(near.seconds * growth(near), size, job.is_like(near))


def past_jobs() -> dict[Path, Job]:
    """By their logs. Snakemake has a record for each output."""
    jobs: dict[Path, Job] = {}
    for path in RECORDS.glob("*"):
        with suppress(LookupError, TypeError, ValueError, OSError):  # It only misses an estimate.
            record, output = json.loads(path.read_bytes()), urlsafe_b64decode(path.name).decode()
            job = Job.of(record["rule"], record["shellcmd"] or "")
            if job.flags and Path(output).exists():
                if job.log not in jobs:
                    jobs[job.log] = _measured(job, record)
                jobs[job.log].outputs.append(Path(output))
    return jobs


def photos_listed(folder: Path) -> int:
    """An image list ends on its count."""
    with suppress(OSError, ValueError), (folder / "images.jsonl").open("rb") as file:
        file.seek(-20, 2)
        return int(file.read().split()[-1])
    return 0


def _measured(job: Job, record: Json) -> Job:
    """A job that took over its work says nothing of the pace. Its log's last attempt tells."""
    job.photos, job.computed = photos_listed(job.folder), 1
    job.seconds = record["endtime"] - record["starttime"]
    benchmark = Path(str(job.log).replace("/logs/", "/benchmarks/")).with_suffix(".tsv")
    if benchmark.exists():  # Unlike the record, it leaves out the wait in a cluster's queue.
        job.seconds = float(benchmark.read_text().splitlines()[1].split()[0])
    log = job.log.read_text(encoding="utf-8", errors="replace")
    if job.rule in _NETWORKS and (found := re.findall(r"([\d,]+) photos to compute", log)):
        job.computed = int(found[-1].replace(",", "")) / max(job.share(), 1)
    if job.rule in _TRAINING:
        attempt = re.split(r"training on [\d,]+ photos|taking over the result", log)[-1]
        job.computed = (
            len(re.findall(r"epoch \d+ of", attempt)) / job.settings["schedule"]["epochs"]
        )
    return job
