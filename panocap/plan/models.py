"""Where each method's model comes from, and the jobs that train it and caption with it."""

import math
from pathlib import Path

from panocap.config.conflicts import trained_here
from panocap.config.plugins import is_plugin
from panocap.config.schema import Architecture, Method
from panocap.config.starting import model_path
from panocap.io.digests import content_digest
from panocap.io.formats import Json
from panocap.plan.features import FeaturePlan
from panocap.plan.jobs import Wildcards, job
from panocap.runtime.errors import PanocapError

# What neither objective depends on.
_BESIDE_TRAINING = {"name", "extends", "sweep", "self_critical", "decoding"}


def model_code(model: str) -> str:
    return model if is_plugin(model) else f"panocap.models.{model}"


class ModelPlan:
    def __init__(self, features: FeaturePlan) -> None:
        self.features, self.data = features, features.data
        self.config, self.out, self.methods = features.config, features.out, features.config.methods

    def stages(self, key: str) -> list[str]:
        """A row of the tables is a method, or an outside result, at one of these."""
        if key in self.config.outside:
            return ["outside"]
        if not (method := self.methods[key]).train:
            return ["start"]
        trained = [method, *(self.methods[member] for member in method.ensemble)]
        return ["xe", "scst"] if all(own.self_critical for own in trained) else ["xe"]

    def is_trained(self, key: str) -> bool:
        return key in self.methods and self.methods[key].train and not self.methods[key].ensemble

    def seeds(self, key: str) -> list[int]:
        if key in self.config.outside:
            return list(range(len(self.config.outside[key].results)))
        return self.config.seeds if self.is_trained(key) else [0]

    def folder(self, key: str, seed: int | str, objective: str) -> str:
        """Where its weights are made. If it trains as a method that it extends does, there."""

        def settings(method: Method) -> Json:
            return method.model_dump(exclude=_BESIDE_TRAINING | {"scst"} - {objective})

        owner = name = key
        while name := self.methods[name].extends or "":
            if settings(self.methods[name]) == settings(self.methods[key]):
                owner = name
        return f"{self.out}/models/{owner}/seed{seed}"

    def weights(self, key: str, seed: int | str, objective: str) -> str:
        """A model before its decoding settings are added, so that those retrain nothing."""
        made = "combined" if self.methods[key].ensemble else "trained"
        return f"{self.folder(key, seed, objective)}/{made}/{objective}.safetensors"

    def xe_weights(self, wildcards: Wildcards) -> str:
        return self.weights(wildcards.method, wildcards.seed, "xe")

    def stores(self, wildcards: Wildcards) -> list[str]:
        part = "test2014/" if getattr(wildcards, "split", "") == "test2014" else ""
        return self.features.stores(self.methods[wildcards.method], part)

    def start_from(self, wildcards: Wildcards) -> str:
        given = self.methods[wildcards.method].xe.start_from
        return next(iter(self.trained_first(wildcards)), str(model_path(given)) if given else "")

    def trained_first(self, wildcards: Wildcards) -> list[str]:
        """A model to start from that this very run makes. Any other is the user's file."""
        path = Path(self.methods[wildcards.method].xe.start_from or "")
        key = trained_here(self.config, str(path))
        return [self.weights(key, path.parent.name.removeprefix("seed"), path.stem)] if key else []

    def matches(self, wildcards: Wildcards) -> list[str]:
        taught = self.methods[wildcards.method].xe.boxes
        return [f"{self.out}/models/{wildcards.method}/matches.jsonl"] if taught else []

    def _start_digest(self, wildcards: Wildcards) -> str | None:
        if not (start := self.start_from(wildcards)) or self.trained_first(wildcards):
            return None
        if not Path(start).is_file():
            raise PanocapError(f"There is no model file {start}. Correct xe.start_from.")
        return content_digest(start, math.inf)

    def train_xe_job(self, wildcards: Wildcards) -> str:
        design = self.methods[wildcards.method].model_dump(include=set(Architecture.model_fields))
        depends = self._start_digest(wildcards)
        return self._training("xe", wildcards, architecture=design, depends=depends)

    def train_scst_job(self, wildcards: Wildcards) -> str:
        return self._training("scst", wildcards, decoder=self.methods[wildcards.method].model)

    def _training(self, objective: str, wildcards: Wildcards, **more: object) -> str:
        method = self.methods[wildcards.method]
        if not self.is_trained(wildcards.method):
            raise PanocapError(f"methods.{wildcards.method} is not trained. Correct the target.")
        return job(
            f"train_{objective}",
            model_code(method.model),
            schedule=getattr(method, objective),
            seed=int(wildcards.seed),
            precision=self.config.precision,
            **more,
        )

    def members(self, wildcards: Wildcards) -> list[str]:
        method = self.methods[wildcards.method]
        seeds = method.seeds or self.config.seeds
        return [self.weights(key, n, wildcards.objective) for key in method.ensemble for n in seeds]

    def unstamped(self, wildcards: Wildcards) -> list[str]:
        """Empty for the user's own file, which is no input."""
        if wildcards.objective == "start":
            return self.trained_first(wildcards)
        return [self.weights(wildcards.method, wildcards.seed, wildcards.objective)]

    def stamp_model_job(self, wildcards: Wildcards) -> str:
        depends = self._start_digest(wildcards) if wildcards.objective == "start" else None
        decoding = self.methods[wildcards.method].decoding
        return job("stamp_model", decoding=decoding, depends=depends)

    def model_job(self, stage: str, wildcards: Wildcards, **settings: object) -> str:
        """Of a stage that opens a method's model. `decoder` names the code that it may import."""
        method = self.methods[wildcards.method]
        models = sorted({method.model, *(self.methods[key].model for key in method.ensemble)})
        return job(stage, *map(model_code, models), decoder=" ".join(models), **settings)

    def captions_to_write(self, wildcards: Wildcards) -> str:
        if "2014" in wildcards.split:
            return f"{self.out}/submission/{wildcards.split}.jsonl"
        return f"{self.out}/captions.jsonl"

    def predict_job(self, wildcards: Wildcards) -> str:
        return self.model_job(
            "predict",
            wildcards,
            decoding=self.methods[wildcards.method].decoding,
            split="val" if wildcards.split == "val" else "test",
            precision=self.config.precision,
        )

    def outside_file(self, wildcards: Wildcards) -> str:
        path = self.config.outside[wildcards.method].results[int(wildcards.seed)]
        if not Path(path).is_file():
            raise PanocapError(
                f"There is no result file {path}. Correct outside.{wildcards.method}."
            )
        return path

    def read_outside_job(self, wildcards: Wildcards) -> str:
        return job("read_outside", depends=content_digest(self.outside_file(wildcards)))
