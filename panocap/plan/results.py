"""Which tables, claims and figures the config makes of its methods."""

from collections.abc import Sequence

from panocap.config.conflicts import data_sets
from panocap.config.methods import points
from panocap.config.plugins import class_path
from panocap.config.schema import Claim, Metric
from panocap.io.formats import Json
from panocap.plan import Wildcards
from panocap.plan.features import FeaturePlan, kinds_of
from panocap.plan.models import ModelPlan
from panocap.runtime.errors import PanocapError

Row = tuple[str, str]  # The key of a method or of an outside result, and a stage.
STAGES = ("start", "xe", "scst", "outside")
TABLE_SPLITS = {"table1": "test", "table3": "dense", "validation": "val", "unseen": "unseen"}
TOPICS = ("grounding", "hallucination", "controls")
# Each chooser's name in the table of grounding, and the kinds of region of which it needs one.
_BASELINES = {
    "centre": ("The photo's centre", set()),
    "random": ("A random region", {"things", "stuff"}),
    "largest": ("The largest thing", {"things"}),
    "ceiling": ("The best region (ceiling)", {"things", "stuff"}),
}
# Where a claim's measure is kept. All others are measures of grounding.
_FOLDERS = {"CIDEr": "scores"} | dict.fromkeys(("CHAIRs", "CHAIRi", "recall"), "hallucination")


class ResultPlan(ModelPlan):
    def __init__(self, features: FeaturePlan) -> None:
        super().__init__(features)
        compare = self.config.compare
        keys = [*compare, *self.config.outside]
        self.rows = [(key, stage) for stage in STAGES for key in keys if stage in self.stages(key)]
        self.model_rows = [row for row in self.rows if row[0] in compare]
        self.trained_rows = [row for row in self.rows if self.is_trained(row[0])]
        sweeps = {key: points(key, own.sweep) for key, own in self.methods.items() if own.sweep}
        self.sweeps = {key: own for key, own in sweeps.items() if own.keys() <= set(compare)}
        # Each table's split. Each source of a join has its own two tables as well.
        self.tables = TABLE_SPLITS | {
            f"{table}.{source}": f"{TABLE_SPLITS[table]}.{source}"
            for table in ("table1", "validation")
            for source in self.config.sources
        }
        self.test_tables = [*(t for t in self.tables if t.startswith("table1")), "table3"]
        tests = [self.tables[table] for table in self.test_tables]
        self.claims = [
            (claim, stage, split)
            for claim in self.config.claims
            for stage in self._claim_stages(claim)
            for split in (tests if claim.measure == "CIDEr" else ("test",))
        ]
        charts = ["cider_histogram", "validation_curves"] if self.trained_rows else []
        self.charts = self._figures(charts)
        self.examples = self._figures(self._example_names())
        self.sweep_tables = [f"sweep_{key}" for key in self.sweeps]
        self.figures = [*self.charts, *self._figures(self.sweep_tables), *self.examples]

    def name(self, key: str) -> str:
        return (self.config.outside.get(key) or self.methods[key]).name

    def names(self, rows: Sequence[Row]) -> list[tuple[str, str]]:
        return [(self.name(key), stage) for key, stage in rows]

    def seed_counts(self, rows: Sequence[Row]) -> list[int]:
        """For a job that gets the files of `each_run`."""
        return [len(self.seeds(key)) for key, _ in rows]

    def metric(self, wildcards: Wildcards) -> Metric:
        metric = self.config.metrics[wildcards.metric]
        return metric.model_copy(update={"metric": class_path(metric.metric)})

    def regions(self, wildcards: Wildcards) -> dict[str, list[str]]:
        method = self.methods[wildcards.method]
        return {
            kind: self.features.regions(kind, method) if kind in kinds_of(method) else []
            for kind in ("things", "stuff")
        }

    def baselines(self, wildcards: Wildcards) -> dict[str, str]:
        """The choosers get the regions that the methods have, so no segmenter runs for them."""
        return {
            key: name
            for key, (name, kinds) in _BASELINES.items()
            if wildcards.topic == "grounding" and (not kinds or kinds & self.features.kinds)
        }

    def topic_rows(self, wildcards: Wildcards) -> list[Row]:
        """Only hallucination can be told from the captions of the test photos alone."""
        from_captions = wildcards.topic == "hallucination" and not wildcards.val
        return self.rows if from_captions else self.model_rows

    def topic_tallies(self, wildcards: Wildcards) -> dict[str, list[str]]:
        ending = "val.jsonl" if wildcards.val else "test.jsonl"
        return {
            "tallies": self.each_run(wildcards.topic, ending, self.topic_rows(wildcards)),
            "of_baselines": [
                f"{self.out}/baselines/{k}.{ending}" for k in self.baselines(wildcards)
            ],
        }

    def table_rows(self, wildcards: Wildcards) -> list[Row]:
        return self.rows_of(self.tables[wildcards.table])

    def rows_of(self, split: str) -> list[Row]:
        """Outside results are of the test photos."""
        return self.model_rows if split.startswith("val") else self.rows

    def each_run(self, folder: str, ending: str, rows: Sequence[Row]) -> list[str]:
        """A file for each seed of each row, row after row."""
        return [
            f"{self.out}/{folder}/{key}/seed{seed}/{stage}.{ending}"
            for key, stage in rows
            for seed in self.seeds(key)
        ]

    def histories(self, _: Wildcards) -> list[str]:
        return [
            f"{self.folder(key, seed, objective)}/{objective}.history.csv"
            for key, objective in self.trained_rows
            for seed in self.seeds(key)
        ]

    def table_scores(self, wildcards: Wildcards, folder: str = "scores") -> list[str]:
        split = self.tables[wildcards.table]
        return self.each_run(folder, f"{split}.jsonl", self.rows_of(split))

    def table_metrics(self, wildcards: Wildcards) -> list[str]:
        folders = [f"metrics/{name}" for name in self.config.metrics]
        return [path for folder in folders for path in self.table_scores(wildcards, folder)]

    def from_nothing(self) -> bool:
        """Whether a method learns its language from the user's captions alone."""
        own = all(data.source == "own" for data in data_sets(self.config).values())
        starts = [self.methods[key].xe.start_from for key, _ in self.trained_rows]
        return own and not all(starts)

    def sweep_rows(self, key: str) -> list[Row]:
        return [(point, stage) for stage in self._common_stages(key) for point in self.sweeps[key]]

    def sweep_points(self, wildcards: Wildcards) -> list[Json]:
        values = self.sweeps[wildcards.sweep]
        return [
            {
                "method": self.name(key),
                "key": key,
                "stage": stage,
                "settings": [*values[key].items()],
            }
            for key, stage in self.sweep_rows(wildcards.sweep)
        ]

    def candidates(self, wildcards: Wildcards) -> list[str]:
        ending = f"seed{wildcards.seed}/{wildcards.objective}.{wildcards.ending}"
        return [
            f"{self.out}/{wildcards.folder}/{key}/{ending}" for key in self.sweeps[wildcards.sweep]
        ]

    def submitted_predictions(self, _: Wildcards) -> list[str]:
        """Table 2 is the last method's, after its last objective and with the first seed."""
        if self.data.single("COCO's test server").data.source not in ("coco", "demo"):
            raise PanocapError(
                "COCO's test server takes captions of COCO only. Set data.source to coco."
            )
        run = self._shown_run(self.config.compare[-1])
        return [f"{self.out}/predictions/{run}.{part}.json" for part in ("val2014", "test2014")]

    def _common_stages(self, key: str) -> list[str]:
        """The stages at which the tables have a method, or every point of a sweep."""
        keys = self.sweeps.get(key, [key])
        return [stage for stage in STAGES if all((own, stage) in self.rows for own in keys)]

    def _claim_stages(self, claim: Claim) -> list[str]:
        """What has no objective, as an outside result has none, meets each of the other side's."""
        ours, theirs = map(self._common_stages, (claim.method, claim.baseline))
        if ours and theirs in (["start"], ["outside"]):
            return ours
        return theirs if ours in (["start"], ["outside"]) else [s for s in ours if s in theirs]

    def _side(self, claim: Claim, side: str, stage: str, split: str) -> list[str]:
        """A sweep stands for the point that it has chosen."""
        stages = self._common_stages(key := getattr(claim, side))
        folder = _FOLDERS.get(claim.measure, "grounding")
        place = f"sweeps/{key}/{folder}" if key in self.sweeps else f"{folder}/{key}"
        ending = f"{stage if stage in stages else stages[0]}.{split}.jsonl"
        return [f"{self.out}/{place}/seed{seed}/{ending}" for seed in self.seeds(key)]

    def claim_scores(self, side: str) -> list[str]:
        return [path for claim, *rest in self.claims for path in self._side(claim, side, *rest)]

    def claim_rows(self) -> list[Json]:
        def name(key: str) -> str:
            return self.name(key) + " (chosen on validation)" * (key in self.sweeps)

        return [
            {
                "claim": claim.claim,
                "method": name(claim.method),
                "baseline": name(claim.baseline),
                "stage": stage,
                "split": split,
                **claim.model_dump(include={"measure"}, exclude_defaults=True),
            }
            for claim, stage, split in self.claims
        ]

    def claim_seeds(self) -> list[list[int]]:
        return [[len(self.seeds(c.method)), len(self.seeds(c.baseline))] for c, *_ in self.claims]

    def shown(self) -> list[Json]:
        """The methods as the figures show them."""
        return [
            {
                "key": key,
                "name": self.methods[key].name,
                "stage": self.stages(key)[-1],
                "recipe": self.config.features[self.methods[key].recipe],
                "regions": self.features.own_regions(self.methods[key]),
            }
            for key in self.config.compare
        ]

    def shown_settings(self, _: Wildcards) -> Json:
        """A mirror may hold a password."""
        idle = set(self.methods) - set(self.config.compare)
        return self.config.model_dump(exclude={"mirror": True, "methods": idle})

    def gallery(self, _: Wildcards) -> Json:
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

    def gallery_files(self, wildcards: Wildcards) -> list[str]:
        """With the regions of methods that have their own."""
        regions = [paths for method in self.shown() for paths in method["regions"].values()]
        groups = [*self.gallery(wildcards).values(), *regions]
        return [path for group in groups for path in ([group] if isinstance(group, str) else group)]

    def _shown_run(self, key: str) -> str:
        return f"{key}/seed{self.seeds(key)[0]}/{self.stages(key)[-1]}"

    def _example_names(self) -> list[str]:
        shown = set(self.config.compare)
        possible = {
            "boxes_and_masks": "things" in self.features.kinds,
            "dense_examples": {"detection", "instance"} <= shown,
            "stuff_examples": {"instance", "panoptic"} <= shown,
            **{f"attention_{key}": bool(self.methods[key].attend) for key in self.config.compare},
        }
        return [name for name in possible if possible[name]]

    def _figures(self, names: list[str]) -> list[str]:
        return [f"{self.out}/figures/{name}.{end}" for name in names for end in ("png", "pdf")]
