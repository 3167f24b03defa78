"""What happens to a workspace before Snakemake looks at it."""

from contextlib import suppress
from pathlib import Path

from panocap.cache.records import Dates, keep_records, record_of
from panocap.io.digests import KEPT
from panocap.io.formats import read_header
from panocap.plan.features import FeaturePlan
from panocap.runtime.errors import PanocapError
from panocap.runtime.locks import lock
from panocap.runtime.progress import log

_SEEN = KEPT / "seen"


def prepare(plan: FeaturePlan) -> None:
    """It only adds links and puts dates back, so a dry run may do it too."""
    KEPT.mkdir(parents=True, exist_ok=True)
    with lock(KEPT / ".lock"):
        keep_records()
        for run in (path.parent for path in KEPT.parent.glob("[!.]*/images.jsonl")):
            if not (_SEEN / run.name).exists():
                _take_in(run)
                _mark_seen(run)
        if (run := Path(plan.out)).exists():
            from panocap.cache.first_release import take_progress

            take_progress(plan)
            Dates(run).restore()


def begin(run: Path) -> None:
    """Jobs are about to run. They put what they make into the cache themselves."""
    Dates(run).forget()
    _mark_seen(run)


def _mark_seen(run: Path) -> None:
    _SEEN.mkdir(exist_ok=True)
    (_SEEN / run.name).touch()


def _take_in(run: Path) -> None:
    from panocap.cache.first_release import take_models
    from panocap.cache.outputs import take_in
    from panocap.data.photos import FORMAT as IMAGE_LIST

    with suppress(PanocapError):
        if "crc32" not in read_header(run / "images.jsonl", IMAGE_LIST):
            log.warning(
                f"Indexing {run}, which an earlier panocap made. For COCO that takes minutes."
            )
    take_in(run)
    take_models(run)
    if not record_of(run / "images.jsonl"):
        # Nothing says which settings these files had. Every job follows this check, so all run
        # again, and take over what still holds.
        with suppress(FileNotFoundError):
            (run / "checks/machine.txt").touch()
