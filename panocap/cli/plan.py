"""`panocap plan`: what a run would do and why, and what that would cost."""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from shutil import disk_usage

from panocap.cache.costs import Cost, Job, estimate, past_jobs, photos_listed
from panocap.data.finder import is_photo
from panocap.evaluation.tables import aligned
from panocap.io.containers import open_container
from panocap.io.download import Remote, is_url
from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError, some

_PUBLISHED = {  # The photos of each split.
    "coco": {"train": 113287, "val": 5000, "test": 5000},
    "flickr8k": {"train": 6000, "val": 1000, "test": 1000},
    "flickr30k": {"train": 29000, "val": 1014, "test": 1000},
}
_CHANGES = {"code": "the code changed", "depends": "the data or a file that it reads changed"}
_JOB = re.compile(r"^(?:local)?rule (\w+):\n((?: .*\n)+)(?:Shell command: (.*))?", re.M)


def run(targets: list[str], configfile: list[str], config: list[str]) -> int:
    if not Path("Snakefile").is_file():
        raise PanocapError("There is no Snakefile here. Go to a workspace, or run `panocap init`.")
    line = [sys.executable, "-m", "snakemake", *targets, "--dry-run", "--printshellcmds", "-c1"]
    line += ["--configfile", *configfile] if configfile else []
    line += ["--config", *config] if config else []
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        print(output, end="", file=sys.stderr)
        return 2
    print(describe(output))
    return 0


def describe(dry_run: str) -> str:
    found = [match for match in _JOB.findall(dry_run) if match[0] != "all"]
    if not found:
        return "Nothing will run: all is up to date."
    jobs, past = [Job.of(rule, command) for rule, _, command in found], past_jobs()
    _count_photos(jobs, past)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    costs: dict[str, list[Cost | None]] = defaultdict(list)
    for job, (_, details, _) in zip(jobs, found, strict=True):
        reasons[job.rule][_why(job, past.get(job.log), details)] += 1
        costs[job.rule].append(estimate(job, list(past.values())))
    rows = [
        {"rule": rule, "jobs": len(own), **_cells(own), "why": _chief(reasons[rule])}
        for rule, own in costs.items()
    ]
    every = [cost for own in costs.values() for cost in own]
    rows.append({"rule": "in all", "jobs": len(jobs), **_cells(every), "why": ""})
    return "\n".join([aligned(rows), "", *_notes(jobs, every)])


def _why(job: Job, before: Job | None, details: str) -> str:
    if job.flags and not before:
        return "new"
    if before and (changes := list(_changes(before.settings, job.settings))):
        return some(changes, 3)
    reasons = re.findall(r"(?:^ +reason: |; )([A-Z][a-z ]+)", details, re.M) or ["Snakemake asks"]
    return "follows" if "updated by another job" in details else reasons[0].lower()


def _chief(reasons: Counter[str]) -> str:
    named = [why + f" ({count})" * (len(reasons) > 1) for why, count in reasons.most_common(2)]
    return "; ".join(named) + "; others" * (len(reasons) > 2)


def _changes(old: Json, new: Json) -> Iterator[str]:
    for key in (key for key in new if old.get(key) != new[key]):
        was, now = old.get(key), new[key]
        if key in _CHANGES:
            yield _CHANGES[key]
        elif isinstance(was, dict) and isinstance(now, dict):
            yield from _changes(was, now)
        else:
            yield f"other {key}" if isinstance(now, list | dict) else f"{key} {was} -> {now}"[:60]


def _count_photos(jobs: list[Job], past: dict[Path, Job]) -> None:
    counts = {folder: photos_listed(folder) for folder in {job.folder for job in jobs}}
    for job in (job for job in jobs if job.rule == "list_images"):
        data, limit = json.loads(job.flags["data"][0]), job.settings["limit"] or {}
        published = _PUBLISHED.get(data["source"], {})
        if data["source"] == "own":
            files = (
                name for root in job.flags["roots"] for name in open_container(Path(root)).names
            )
            counts[job.folder] = sum(map(is_photo, files))
        elif job.log not in past or past[job.log].settings["limit"] != job.settings["limit"]:
            sizes = ([n for n in (limit[split], published.get(split)) if n] for split in limit)
            counts[job.folder] = sum(min(own, default=0) for own in sizes)
    for job in (job for job in jobs if job.rule == "join_images"):
        folders = [Path(part).parent for part in job.flags["parts"]]
        counts[job.folder] = sum(counts.get(folder) or photos_listed(folder) for folder in folders)
    for job in jobs:
        job.photos = counts[job.folder]


def _cells(costs: list[Cost | None]) -> Json:
    if not (known := [cost for cost in costs if cost]):
        return {"minutes": "", "MB": "", "from": "no record"}
    basis = "records" if all(cost.alike for cost in known) else "other networks"
    return {
        "minutes": f"{sum(cost.seconds for cost in known) / 60:.1f}",
        "MB": f"{sum(cost.size for cost in known) / 1e6:.0f}",
        "from": basis if len(known) == len(costs) else f"{len(known)} of {len(costs)} jobs",
    }


def _notes(jobs: list[Job], costs: list[Cost | None]) -> Iterator[str]:
    downloads = {
        remote.url: remote.size
        for job in jobs
        if job.rule == "download"
        and is_url((remote := Remote(**json.loads(job.flags["remote"][0]))).url)
        and not remote.place(Path(*job.flags["store"])).exists()
    }
    if downloads:
        yield f"It downloads {sum(downloads.values()) / 1e9:.1f} GB of data, besides any networks."
    yield f"This disk has {disk_usage('.').free / 1e9:.1f} GB free."
    if any(costs):
        yield (
            "Minutes are summed over jobs, and scaled by photos and epochs from this workspace's "
            "earlier jobs.\nA job takes over what has been computed before, and may need far less."
        )
    if not all(costs):
        yield "A short run, with data.limit and one epoch, makes the records that are missing."
