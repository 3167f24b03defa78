"""The jobs behind the tables of grounding, hallucination and the controls."""

from panocap.config.conflicts import in_use, trained_here
from panocap.plan.features import kinds_of
from panocap.plan.jobs import Wildcards, job
from panocap.plan.results import ResultPlan, Row
from panocap.runtime.errors import PanocapError

TOPICS = ("grounding", "hallucination", "controls")
# Each chooser's name in the table, and the kinds of region of which it needs one.
_BASELINES = {
    "centre": ("The photo's centre", set()),
    "random": ("A random region", {"things", "stuff"}),
    "largest": ("The largest thing", {"things"}),
    "ceiling": ("The best region (ceiling)", {"things", "stuff"}),
}


class GroundingPlan:
    def __init__(self, results: ResultPlan) -> None:
        self.results, self.features, self.data = results, results.features, results.data
        self.config, self.out = results.config, results.out
        # The choosers get the regions that the methods have, so no segmenter runs for them alone.
        self.baselines = {
            key: name
            for key, (name, kinds) in _BASELINES.items()
            if not kinds or kinds & self.features.kinds
        }

    def phrases(self, wildcards: Wildcards) -> list[str]:
        plan = self.data.source(wildcards)
        if not (files := plan.files("phrases")):
            raise PanocapError(
                f"Grounding is measured against phrases with boxes, and {plan.data.source} "
                "has none. Name yours in data.phrases: see docs/grounding.md."
            )
        return files

    def read_phrases_job(self, wildcards: Wildcards) -> str:
        self.phrases(wildcards)
        settings = {"split": wildcards.split, "min_count": self.config.grounding.min_count}
        depends = self.data.source(wildcards).digests("phrases")
        return job("read_phrases", **settings, depends=depends)

    def objects_role(self, wildcards: Wildcards) -> str:
        """COCO's instances say what its photos hold, unless the user names a file that does."""
        plan = self.data.source(wildcards)
        if plan.data.objects:
            return "objects"
        if "things" not in plan.roles:
            raise PanocapError(
                "Hallucination is measured against the objects that each photo holds, and those of "
                f"{plan.data.source} are not known. Name yours in data.objects: see "
                "docs/grounding.md."
            )
        return "things"

    def list_objects_job(self, wildcards: Wildcards) -> str:
        depends = self.data.source(wildcards).digests(self.objects_role(wildcards), "synonyms")
        return job("list_objects", split=wildcards.split, depends=depends)

    def score_hallucination_job(self, _: Wildcards) -> str:
        return job("score_hallucination", depends=self.data.leading("objects").digests("synonyms"))

    def regions(self, wildcards: Wildcards) -> dict[str, list[str]]:
        method = self.config.methods[wildcards.method]
        return {
            kind: self.features.regions(kind, method) if kind in kinds_of(method) else []
            for kind in ("things", "stuff")
        }

    def score_grounding_job(self, wildcards: Wildcards) -> str:
        location = self.config.methods[wildcards.method].decoding.location
        return self._probe("score_grounding", wildcards, location=location)

    def score_controls_job(self, wildcards: Wildcards) -> str:
        decoding = self.config.methods[wildcards.method].decoding
        return self._probe("score_controls", wildcards, decoding=decoding)

    def _probe(self, stage: str, wildcards: Wildcards, **more: object) -> str:
        return self.results.model_job(stage, wildcards, precision=self.config.precision, **more)

    def _rows(self, wildcards: Wildcards) -> list[Row]:
        """Only hallucination can be told from the captions of the test photos alone."""
        from_captions = wildcards.topic == "hallucination" and not wildcards.val
        return self.results.rows if from_captions else self.results.model_rows

    def table_tallies(self, wildcards: Wildcards) -> dict[str, list[str]]:
        ending = "val.jsonl" if wildcards.val else "test.jsonl"
        keys = self.baselines if wildcards.topic == "grounding" else {}
        return {
            "tallies": self.results.each_run(wildcards.topic, ending, self._rows(wildcards)),
            "of_baselines": [f"{self.out}/baselines/{key}.{ending}" for key in keys],
        }

    def tabulate_tallies_job(self, wildcards: Wildcards) -> str:
        return job(
            "tabulate_tallies",
            dataset=self.config.name,
            topic=wildcards.topic,
            **self.results.described(self._rows(wildcards)),
            baselines=list(self.baselines.values()) if wildcards.topic == "grounding" else [],
            borrowed=self._borrowed(),
        )

    def _borrowed(self) -> list[str]:
        """Methods that may have met Flickr8k's photos before, as part of Flickr30k."""
        return [
            method.name
            for method in in_use(self.config).values()
            if self.data.leading("phrases").data.source == "flickr8k"
            and method.xe.start_from not in (None, "starter")
            and not trained_here(self.config, method.xe.start_from)
        ]
