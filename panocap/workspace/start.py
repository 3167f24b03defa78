"""What happens to a workspace before Snakemake plans, before its jobs run, and after them."""

from contextlib import suppress
from pathlib import Path

from panocap.io.digests import KEPT
from panocap.plan.features import FeaturePlan
from panocap.runtime.locks import lock
from panocap.workspace import engine
from panocap.workspace.dates import Dates

_INDEXED = KEPT / "seen"  # An empty file for each run whose outputs the cache has.


def prepare(plan: FeaturePlan) -> None:
    """This changes no result, so a dry run may do it too."""
    KEPT.mkdir(parents=True, exist_ok=True)
    with lock(KEPT / ".lock"):
        engine.is_locked()
        engine.take_lease()
        engine.keep_metadata()
        for run in (path.parent for path in KEPT.parent.glob("[!.]*/images.jsonl")):
            if not (_INDEXED / run.name).exists():
                _index(run)
        if (run := Path(plan.out)).exists():
            if not _migrated(run).exists():
                from panocap.workspace.migration import migrate_progress

                migrate_progress(plan)
            Dates(run).restore()


def begin(run: Path) -> None:
    """Jobs are about to run. They put what they make into the cache themselves."""
    Dates(run).forget()
    _mark(_INDEXED / run.name)
    _mark(_migrated(run))  # Not before, since a dry run may have had another config.


def end(run: Path, succeeded: bool) -> None:
    from panocap.workspace.storage import tidy

    Dates(run).remember()
    if succeeded:
        tidy()


def _migrated(run: Path) -> Path:
    return KEPT / "migrated" / run.name


def _mark(marker: Path) -> None:
    marker.parent.mkdir(exist_ok=True)
    marker.touch()


def _index(run: Path) -> None:
    """For a run that an earlier release made, or that was copied here without the cache."""
    from panocap.workspace.index import index_outputs
    from panocap.workspace.migration import migrate_models

    index_outputs(run)
    migrate_models(run)
    if not engine.metadata_of(run / "images.jsonl"):
        # Nothing says which settings these files had. Every job follows this check, so all jobs
        # run again, and reuse what still holds.
        with suppress(FileNotFoundError):
            (run / "checks/machine.txt").touch()
    _mark(_INDEXED / run.name)
