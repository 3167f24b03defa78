"""What all rules share: how a job is described, started and sized."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Protocol

from pydantic_core import to_jsonable_python

from panocap.plan.fingerprint import PACKAGE, code, stage_root
from panocap.runtime.errors import PanocapError


class Wildcards(Protocol):
    """Snakemake's wildcards. A rule has only those that its outputs name."""

    def __getattr__(self, name: str) -> str: ...


def job(stage: str | None, *chosen: str, **settings: object) -> str:
    """A rule's one tracked parameter: its stage's settings and code. `chosen` is imported by name.

    With no `stage`, code is left out: a download or a check is not repeated for a new panocap.
    `depends` reaches no stage. It holds whatever else must rerun the job, such as a file's digest.
    """
    if stage is not None:
        settings["code"] = code(stage_root(stage), *chosen)
    return as_json(settings)


def as_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=to_jsonable_python)


def untracked(value: Any) -> Callable[..., Any]:
    """A parameter that reruns nothing. Snakemake does not track one that may depend on `output`."""
    return lambda wildcards, output: value(wildcards) if callable(value) else value


def growing(base: float | Callable[[Wildcards], float]) -> Callable[..., int]:
    """A resource that starts at `base`, and grows by as much at each retry."""
    return lambda wildcards, attempt: int((base(wildcards) if callable(base) else base) * attempt)


def minutes(base: float | Callable[[Wildcards], float]) -> Callable[..., int]:
    """A time that grows up to a day. Many partitions refuse more, and long jobs resume anyway."""
    return lambda wildcards, attempt: min(growing(base)(wildcards, attempt), 24 * 60)


def ask_for_cuda_builds() -> None:
    """Rules' environments are solved on the login node, where conda sees no GPU by itself."""
    os.environ.setdefault("CONDA_OVERRIDE_CUDA", "12.9")  # As in the Makefile.


def command(python: list[str]) -> Callable[..., str]:
    """The start of every rule's command. The stage's name, its job and its flags follow.

    Flags travel through a pipe, since the system limits a program's arguments but not a function's.
    """
    start = shlex.join([*python, "-m", "panocap.stages"])

    def prefix(wildcards: Any) -> str:
        label = shlex.quote(" ".join(value for value in wildcards if value))
        return f"""stage() {{ printf '%s\\0' "$@" | {start} --label {label}; }}; stage"""

    return untracked(prefix)


def interpreter(basedir: str, in_conda: bool) -> list[str]:
    """The Python that runs Snakemake, or the rule's own, with this very panocap on its path."""
    path = [os.environ.get("PYTHONPATH")]
    if PACKAGE.parent == Path(basedir):
        path.insert(0, basedir)
    elif in_conda:  # An installed panocap, without the packages that are installed beside it.
        link = Path(".snakemake/package/panocap").absolute()
        if link.resolve() != PACKAGE.resolve():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE)
        path.insert(0, str(link.parent))
    variables = [
        f"PYTHONPATH={os.pathsep.join(filter(None, path))}",
        f"PANOCAP_WEIGHTS={os.environ.get('PANOCAP_WEIGHTS', 'resources/weights')}",
    ]
    return ["env", *variables, "python" if in_conda else sys.executable, "-P"]


def without_traceback(function: Callable[..., Any]) -> Callable[..., Any]:
    """Stop Snakemake with the message alone if the user's settings or files are at fault."""

    @wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except PanocapError as error:
            sys.exit(f"Error: {error}")
        except OSError as error:
            sys.exit(f"Error: {error.filename}: {error.strerror}. Check the path in the config.")

    return guarded


class ForRules:
    """A plan as the rules use it: Snakemake calls its methods, and would print their tracebacks."""

    def __init__(self, plan: object) -> None:
        self._plan = plan

    def __getattr__(self, name: str) -> Any:
        value = without_traceback(getattr)(self._plan, name)
        return without_traceback(value) if callable(value) else value
