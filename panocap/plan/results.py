"""Which models the config trains, and which tables, claims and figures it makes of them."""

import math
import os
from pathlib import Path

from panocap.config.loading import trained_here
from panocap.config.plugins import is_plugin
from panocap.io.digests import content_digest
from panocap.io.formats import Json
from panocap.plan.features import FeaturePlan
from panocap.plan.fingerprint import PACKAGE
from panocap.plan.jobs import Wildcards, as_json, job
from panocap.runtime.errors import PanocapError

OBJECTIVES = ("xe", "scst")
TABLE_SPLITS = {"table1": "test", "table3": "dense", "validation": "val", "unseen": "unseen"}
# Where a claim's measure is kept. All others are measures of grounding.
_FOLDERS = {"CIDEr": "scores"} | dict.fromkeys(("CHAIRs", "CHAIRi", "recall"), "hallucination")


def model_code(model: str) -> str:
    return model if is_plugin(model) else f"panocap.models.{model}"


class ResultPlan:
    def __init__(self, features: FeaturePlan) -> None:
        self.features, self.data = features, features.data
        self.config, self.out, self.methods = features.config, features.out, features.config.methods
        # A row of the tables is a method after an objective.
        self.rows = [
            (key, objective)
            for objective in OBJECTIVES
            for key in self.config.compare
            if objective == "xe" or self.methods[key].self_critical
        ]
        self.row_names = [(self.methods[key].name, objective) for key, objective in self.rows]
        self.last_objective = dict(self.rows)
        # Each table's split. Each source of a join has its own two tables as well.
        self.tables = TABLE_SPLITS | {
            f"{table}.{source}": f"{TABLE_SPLITS[table]}.{source}"
            for table in ("table1", "validation")
            for source in self.config.sources
        }
        self.test_tables = [*(t for t in self.tables if t.startswith("table1")), "table3"]
        tests = [self.tables[table] for table in self.test_tables]
        self.claims = [
            (claim, objective, split)
            for claim in self.config.claims
            for objective in OBJECTIVES
            for split in (tests if claim.measure == "CIDEr" else ("test",))
            if {(claim.method, objective), (claim.baseline, objective)} <= set(self.rows)
        ]
        self.charts = self._figures(["cider_histogram", "validation_curves"])
        self.examples = self._figures(self._example_names())

    def stores(self, wildcards: Wildcards) -> list[str]:
        part = "test2014/" if getattr(wildcards, "split", "") == "test2014" else ""
        return self.features.stores(self.methods[wildcards.method], part)

    def start_from(self, wildcards: Wildcards) -> str:
        given = self.methods[wildcards.method].xe.start_from or ""
        return next(iter(self.trained_first(wildcards)), given)

    def trained_first(self, wildcards: Wildcards) -> list[str]:
        """A model to start from that this very run makes. Any other is the user's file.

        It is taken before its decoding settings are added, so that those retrain nothing.
        """
        path = Path(self.methods[wildcards.method].xe.start_from or "")
        made = trained_here(self.config, str(path))
        return [os.path.relpath(path.parent / "trained" / path.name)] if made else []

    def train_xe_job(self, wildcards: Wildcards) -> str:
        method = self.methods[wildcards.method]
        architecture = method.model_dump(
            include={"model", "settings", "attend", "decoder", "show_attend_tell"}
        )
        depends = None
        if (start := method.xe.start_from) and not trained_here(self.config, start):
            if not Path(start).is_file():
                raise PanocapError(f"There is no model file {start}. Correct xe.start_from.")
            depends = content_digest(start, math.inf)
        return self._training("xe", wildcards, architecture=architecture, depends=depends)

    def train_scst_job(self, wildcards: Wildcards) -> str:
        return self._training("scst", wildcards, decoder=self.methods[wildcards.method].model)

    def _training(self, objective: str, wildcards: Wildcards, **more: object) -> str:
        method = self.methods[wildcards.method]
        return job(
            f"train_{objective}",
            model_code(method.model),
            schedule=getattr(method, objective),
            seed=int(wildcards.seed),
            precision=self.config.precision,
            **more,
        )

    def captions_to_write(self, wildcards: Wildcards) -> str:
        if "2014" in wildcards.split:
            return f"{self.out}/submission/{wildcards.split}.jsonl"
        return f"{self.out}/captions.jsonl"

    def predict_job(self, wildcards: Wildcards) -> str:
        method = self.methods[wildcards.method]
        return job(
            "predict",
            model_code(method.model),
            decoder=method.model,
            decoding=method.decoding,
            split="val" if wildcards.split == "val" else "test",
            precision=self.config.precision,
        )

    def score_metric_job(self, wildcards: Wildcards) -> str:
        metric = self.config.metrics[wildcards.metric]
        return job("score_metric", metric.metric, metric=metric)

    def each_run(self, folder: str, ending: str) -> list[str]:
        """A file for each seed of each row, row after row."""
        return [
            f"{self.out}/{folder}/{key}/seed{seed}/{objective}.{ending}"
            for key, objective in self.rows
            for seed in self.config.seeds
        ]

    def table_scores(self, wildcards: Wildcards) -> list[str]:
        return self.each_run("scores", f"{self.tables[wildcards.table]}.jsonl")

    def table_metrics(self, wildcards: Wildcards) -> list[str]:
        ending = f"{self.tables[wildcards.table]}.jsonl"
        return [f for name in self.config.metrics for f in self.each_run(f"metrics/{name}", ending)]

    def tabulate_job(self, wildcards: Wildcards) -> str:
        source = wildcards.table.partition(".")[2]
        about = {"dataset": source or self.config.name, "whole": self.data.whole}
        return job("tabulate", **about, rows=self.row_names, metrics=list(self.config.metrics))

    def submitted_predictions(self, _: Wildcards) -> list[str]:
        """Table 2 is the last method's, after its last objective and with the first seed."""
        if self.data.alone("COCO's test server").data.source not in ("coco", "demo"):
            raise PanocapError(
                "COCO's test server takes captions of COCO only. Set data.source to coco."
            )
        run = self._shown_run(self.config.compare[-1])
        return [f"{self.out}/predictions/{run}.{part}.json" for part in ("val2014", "test2014")]

    def claim_scores(self, side: str) -> list[str]:
        return [
            f"{self.out}/{_FOLDERS.get(claim.measure, 'grounding')}/{getattr(claim, side)}"
            f"/seed{seed}/{objective}.{split}.jsonl"
            for claim, objective, split in self.claims
            for seed in self.config.seeds
        ]

    def compare_methods_job(self, _: Wildcards) -> str:
        claims = [
            {
                "claim": claim.claim,
                "method": self.methods[claim.method].name,
                "baseline": self.methods[claim.baseline].name,
                "stage": objective,
                "split": split,
                **claim.model_dump(include={"measure"}, exclude_defaults=True),
            }
            for claim, objective, split in self.claims
        ]
        return job("compare_methods", dataset=self.config.name, claims=claims)

    def shown(self) -> list[Json]:
        """The methods as the figures show them."""
        return [
            {
                "key": key,
                "name": self.methods[key].name,
                "stage": self.last_objective[key],
                "recipe": self.config.features[self.methods[key].recipe],
            }
            for key in self.config.compare
        ]

    def write_report_job(self, _: Wildcards) -> str:
        templates = content_digest(PACKAGE / "report/templates")
        return job("write_report", methods=self.shown(), whole=self.data.whole, depends=templates)

    def shown_settings(self, _: Wildcards) -> str:
        """A mirror may hold a password."""
        idle = set(self.methods) - set(self.config.compare)
        return as_json(self.config.model_dump(exclude={"mirror": True, "methods": idle}))

    def gallery(self, _: Wildcards) -> dict[str, str | list[str]]:
        runs = [f"{self._shown_run(key)}.test" for key in self.config.compare]
        return {
            "images": f"{self.out}/images.jsonl",
            "captions": f"{self.out}/captions.jsonl",
            "dense": f"{self.out}/dense.json",
            "things": self.features.all_regions("things"),
            "stuff": self.features.all_regions("stuff"),
            "scores": [f"{self.out}/scores/{run}.jsonl" for run in runs],
            "attention": [f"{self.out}/predictions/{run}.attention.jsonl" for run in runs],
        }

    def _shown_run(self, key: str) -> str:
        return f"{key}/seed{self.config.seeds[0]}/{self.last_objective[key]}"

    def _example_names(self) -> list[str]:
        compared = set(self.config.compare)
        possible = {
            "boxes_and_masks": "things" in self.features.kinds,
            "dense_examples": {"detection", "instance"} <= compared,
            "stuff_examples": {"instance", "panoptic"} <= compared,
            **{f"attention_{key}": bool(self.methods[key].attend) for key in self.config.compare},
        }
        return [name for name in possible if possible[name]]

    def _figures(self, names: list[str]) -> list[str]:
        return [f"{self.out}/figures/{name}.{end}" for name in names for end in ("png", "pdf")]
