"""`python -m panocap.stages CALL STAGE JOB LOG`: how a rule runs a stage.

JOB is the rule's tracked parameter. CALL holds its `input` and `output` files, and `options`
that must not cause a rerun. A stage's `run` gets those of all these that it names, converted to
its types. If it names `state`, it gets a folder in which to keep work for a later attempt.
"""

import errno
import inspect
import json
import logging
import sys
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import validate_call

from panocap.io.files import digest, digest_of
from panocap.io.formats import Json
from panocap.plan.fingerprint import stage_module
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log


def main(call: str, stage: str, job: str, log_file: str) -> None:
    path = Path(log_file)
    path.parent.mkdir(parents=True, exist_ok=True)
    files = json.loads(call)
    _report(logging.StreamHandler(), f"[{' '.join([stage, *files['wildcards']])}] %(message)s")
    output = next(iter(files["output"].values()))
    try:
        with FileLock(path.with_suffix(".lock"), blocking=False):
            _report(logging.FileHandler(path, encoding="utf-8"), "%(asctime)s %(message)s")
            _run(stage, json.loads(job), files, Path(f"{output}.state"))
        return
    except Timeout:
        cause = f"Another job is already making {output}. Wait for it or stop it, then run again."
    except PanocapError as error:
        cause = str(error)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = (
            "Free some space, and run again: finished work is kept." if full else "Check the path."
        )
        cause = f"{error.filename or output}: {error.strerror or error}. {cure}"
    except KeyboardInterrupt:
        cause = "Interrupted. The same command takes up the work again."
    except Exception:
        log.exception("This is a fault in panocap:")
        sys.exit(1)
    log.error(f"Error: {cause}")
    sys.exit(1)


def _run(stage: str, job: Json, call: Json, states: Path) -> None:
    run = getattr(import_module(stage_module(stage)), stage)
    wanted = inspect.signature(run).parameters
    untracked = call["options"] | call["input"] | call["output"]
    arguments = {name: value for name, value in untracked.items() if name in wanted}
    arguments |= {name: value for name, value in job.items() if name not in ("code", "depends")}
    if "state" in wanted:
        # Named after all that the result depends on, so that stale state is never even seen.
        arguments["state"] = states / digest_of([job, _identity(call["input"])])
        arguments["state"].mkdir(parents=True, exist_ok=True)
        (states / "done").unlink(missing_ok=True)
    validate_call(run)(**arguments)
    if "state" in wanted:
        # The workflow clears it away later. Were Snakemake killed now, it would ask again.
        (states / "done").touch()


def _identity(inputs: Json) -> list[str]:
    paths = [
        Path(p) for files in inputs.values() for p in ([files] if isinstance(files, str) else files)
    ]
    # A feature store's header has the checksums of all its arrays.
    files = [
        file for path in paths for file in (sorted(path.glob("*.*")) if path.is_dir() else [path])
    ]
    return [digest(file) for file in files if file.is_file()]


def _report(handler: logging.Handler, form: str) -> None:
    logging.raiseExceptions = False  # A full disk fails the log too, and is reported once.
    handler.setFormatter(logging.Formatter(form))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


if __name__ == "__main__":
    main(*sys.argv[1:])
