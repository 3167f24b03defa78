"""`python -m panocap.stages STAGE JOB --log FILE --name VALUE...`: how a rule runs a stage.

JOB is the rule's tracked parameter, a JSON object of settings. Flags give the rule's files, and
whatever must not cause a rerun. Each is a parameter of the stage's function, and is converted to
its type. After `--label TEXT` alone, the arguments come from standard input, each ended by a NUL.
"""

import errno
import gc
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_type_hints

from filelock import Timeout
from pydantic import ValidationError, validate_call

from panocap.io.formats import Json
from panocap.plan.fingerprint import stage_root
from panocap.runtime.errors import PanocapError, bullets
from panocap.runtime.locks import unless_held
from panocap.runtime.progress import log

_FLAG = re.compile(r"--([a-z][a-z.-]*)")
_WORDS = (Path, Path | None, str, float)  # Given as they are. All but these and paths are JSON.


def main(words: Sequence[str]) -> None:
    gc.set_threshold(100_000)  # Importing PyTorch would start hundreds of idle collections.
    label = ""
    if words and words[0].startswith("{"):
        from panocap.compat.rules import translate

        label, words = translate(*words)
    elif len(words) == 2 and words[0] == "--label":
        label, words = words[1], os.fsdecode(sys.stdin.buffer.read()).split("\0")[:-1]
    if len(words) < 4 or words[2] != "--log":
        sys.exit(f"Usage: {__doc__}")
    stage, job, _, log_file, *flags = words
    name = f"{stage} {label}".strip()
    _report(logging.StreamHandler(), f"[{name.replace('%', '%%')}] %(message)s")
    path = Path(log_file)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unless_held(path.with_suffix(".lock")):
            _report(logging.FileHandler(path, encoding="utf-8"), "%(asctime)s %(message)s")
            run(stage, json.loads(job), flags)
        return
    except Timeout:
        cause = f"Another job is already running {name}. Wait for it or stop it, then run again."
    except PanocapError as error:
        cause = str(error)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = (
            "Free some space, and run again: finished work is kept." if full else "Check the path."
        )
        cause = f"{error.filename or name}: {error.strerror or error}. {cure}"
    except ModuleNotFoundError as error:
        cause = f"{error}. Install it. With --sdm conda, add it to envs/panocap.yaml."
    except KeyboardInterrupt:
        cause = "Interrupted. The same command takes up the work again."
    except Exception:
        log.exception("This is a fault in panocap, or in a plug-in if the lines below name one:")
        sys.exit(1)
    log.error(f"Error: {cause}")
    sys.exit(1)


def run(stage: str, job: Json, flags: Sequence[str]) -> None:
    function = getattr(import_module(stage_root(stage).partition(":")[0]), stage)
    settings = {name: value for name, value in job.items() if name not in ("code", "depends")}
    try:
        validate_call(function)(**settings, **arguments(function, flags))
    except ValidationError as error:
        if error.title != stage:
            raise
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
        raise PanocapError(f"Correct the rule's arguments to {stage}:{bullets(faults)}") from None


def arguments(function: Callable[..., None], flags: Sequence[str]) -> Json:
    """`--sources.images` is a field of the parameter `sources`."""
    given: dict[str, list[str]] = {}
    for word in flags:
        if flag := _FLAG.fullmatch(word):
            values = given.setdefault(flag[1], [])
        elif not given:
            raise PanocapError(f"{word} follows no flag. Correct the rule.")
        elif word:  # Snakemake may quote an empty list as one empty word.
            values.append(word)
    parsed: Json = {}
    for flag_name, values in given.items():
        *parents, name = flag_name.replace("-", "_").split(".")
        owner: Any = function
        target = parsed
        for parent in parents:
            hint, target = get_type_hints(owner).get(parent), target.setdefault(parent, {})
            owner = next(iter(get_args(hint)), hint)  # It may be optional.
        known = get_type_hints(owner) if owner is function or is_dataclass(owner) else {}
        if name not in known:
            raise PanocapError(
                f"{function.__name__} has no argument --{flag_name}. Correct the rule."
            )
        if known[name] in (list[Path], Sequence[Path]):
            target[name] = values
        elif len(values) > 1:
            raise PanocapError(f"--{flag_name} takes one value. Correct the rule.")
        elif values:
            target[name] = values[0] if known[name] in _WORDS else json.loads(values[0])
    return parsed


def _report(handler: logging.Handler, form: str) -> None:
    logging.raiseExceptions = False  # A full disk fails the log too, and is reported once.
    handler.setFormatter(logging.Formatter(form))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False


if __name__ == "__main__":
    main(sys.argv[1:])
