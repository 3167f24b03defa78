"""The workflow's own files, in a checkout or in an installed package."""

import shutil
from pathlib import Path

import yaml

from panocap.config.loading import resolve
from panocap.config.schema import Config
from panocap.runtime.errors import PanocapError, some

_PARTS = ("Snakefile", "workflow", "config", "profiles", "envs")


def home() -> Path:
    packaged = Path(__file__).parents[1] / "workspace"
    return packaged if packaged.is_dir() else Path(__file__).parents[2]


def defaults() -> Config:
    return resolve(yaml.safe_load((home() / "config" / "config.yaml").read_bytes()))


def init(folder: Path) -> None:
    """Copy the workflow into `folder`. Nothing that is there is overwritten."""
    if taken := [part for part in _PARTS if (folder / part).exists()]:
        raise PanocapError(f"{folder} already has {some(taken)}. Name a new folder, or move those.")
    for part in _PARTS:
        source = home() / part
        for file in [source] if source.is_file() else source.rglob("*.*"):
            target = folder / file.relative_to(home())
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)  # Without a read-only install's permissions.
