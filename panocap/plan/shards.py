"""The shards of a data set that is captioned or checked, and what their jobs depend on."""

from functools import cached_property
from pathlib import Path
from typing import Any

from panocap.cache.fingerprint import code, step_root
from panocap.config.bases import base_in
from panocap.config.starting import grounder_file, model_files
from panocap.io.containers import open_container
from panocap.io.digests import content_digest
from panocap.io.files import digest_of
from panocap.io.shards import is_shard, shards_among
from panocap.plan import Wildcards
from panocap.plan.grounder import GrounderPlan
from panocap.runtime.errors import PanocapError


class ShardPlan:
    def __init__(self, grounder: GrounderPlan) -> None:
        self.grounder, self.config, self.out = grounder, grounder.config, grounder.out
        self.captioning = self.config.shards.captioning
        check = self.captioning.check
        self.checks_captions = self.captioning.model == "default" if check is None else check

    @cached_property
    def paths(self) -> dict[str, str]:
        """By each shard's name, which is its path below the folder."""
        if not (given := self.config.shards.folder):
            raise PanocapError("Name the data set's folder in shards.folder. See docs/checking.md.")
        root = Path(given)
        if root.is_file() and is_shard(root.name):
            return {root.name: given}
        names = shards_among(open_container(root).names) if root.is_dir() else []
        if not names:
            raise PanocapError(f"{given} holds no .tar or .parquet files. Correct shards.folder.")
        if odd := [name for name in names if not name.isprintable() or {*name} & {*"{}"}]:
            raise PanocapError(f"Snakemake cannot name a file after {odd[0]!r}. Rename that shard.")
        return {name: str(root / name) for name in names}

    def path(self, wildcards: Wildcards) -> str:
        if wildcards.name not in self.paths:
            raise PanocapError(f"shards.folder has no shard {wildcards.name}. Correct the target.")
        return self.paths[wildcards.name]

    def stamp(self, wildcards: Wildcards) -> list[Any]:
        """Terabytes cannot be hashed at each start. The job finds what has really changed."""
        places = (path := Path(self.path(wildcards))), path.with_suffix("")  # Its loose pictures.
        return [[s.st_size, s.st_mtime_ns] for s in (p.stat() for p in places if p.exists())]

    def files(self, folder: str, ending: str = ".jsonl") -> list[str]:
        return [f"{self.out}/{folder}/{name}{ending}" for name in self.paths]

    @cached_property
    def model_identity(self) -> str:
        name = self.captioning.model
        if base := base_in(name):
            return content_digest(base) if Path(base).is_dir() else base
        return content_digest(model_files([name])[0])

    def recipe(self, step: str) -> str:
        """All but the sample itself that decides its answer."""
        parts: list[Any] = [code(step_root(step)), self.config.precision]
        if step == "caption_shard":
            parts += [self.model_identity, self.captioning.model_dump(exclude={"model", "trust"})]
        if step == "check_shard" or self.checks_captions:
            if self.grounder.is_fitted:
                raise PanocapError(
                    "Shards take a finished grounder. Name its file in grounder.model."
                )
            parts.append(self._grounder_identity)
        return digest_of(parts)

    @cached_property
    def _grounder_identity(self) -> str:
        return content_digest(grounder_file(self.config.grounder.model))
