"""Several data sets as one.

Each source is read in a folder of its own, by the rules that read a single data set. Its files are
then joined into those that a single data set has, so nothing further on knows the difference.
"""

from panocap.config.schema import Config, Data
from panocap.plan import catalogue
from panocap.plan.data import DataPlan
from panocap.plan.jobs import Wildcards, job
from panocap.runtime.errors import PanocapError


class JoinPlan:
    whole, official = None, False  # No paper reports on a join.

    def __init__(self, config: Config, refresh: bool) -> None:
        self.config, self.out = config, f"results/{config.name}"
        self.sources: dict[str, DataPlan] = {}
        for key, source in config.sources.items():
            data = Data.model_validate(source.model_dump())
            alone = config.model_copy(update={"data": data, "mirror": source.mirror})
            remotes = catalogue.remotes(alone, refresh)
            self.sources[key] = DataPlan(alone, remotes, f"{self.out}/sources/{key}")
        plans = self.sources.values()
        self.scale = max(plan.scale for plan in plans)
        self.photo_checksums = [checksum for plan in plans for checksum in plan.photo_checksums]

    def source(self, wildcards: Wildcards) -> DataPlan:
        return self.sources[wildcards.source]

    def has(self, role: str) -> bool:
        return all(plan.has(role) for plan in self.sources.values())

    def having(self, role: str | None = None) -> list[str]:
        """The sources with such files. If none has any, the first one's job will say what to do."""
        keys = [key for key, plan in self.sources.items() if not role or plan.has(role)]
        return keys or list(self.sources)[:1]

    def parts(self, name: str, role: str | None = None) -> list[str]:
        return [f"{self.sources[key].out}/{name}" for key in self.having(role)]

    def leading(self, role: str) -> DataPlan:
        """The first source with such files."""
        return self.sources[self.having(role)[0]]

    def alone(self, what: str) -> DataPlan:
        raise PanocapError(f"{what} takes a single data set. Use a config without `sources`.")

    def join_captions_job(self, _: Wildcards) -> str:
        flickr = [k for k, p in self.sources.items() if p.data.source in ("flickr8k", "flickr30k")]
        return job("join_captions", sources=list(self.sources), flickr=flickr)

    def bytes_to_download(self) -> int:
        return sum(plan.bytes_to_download() for plan in self.sources.values())


def plan_data(config: Config, refresh: bool = False) -> DataPlan | JoinPlan:
    """With `refresh`, a mirror's server is asked for its checksums again."""
    if config.sources:
        return JoinPlan(config, refresh)
    return DataPlan(config, catalogue.remotes(config, refresh))
