"""What the first release's rules call as they are read, and how their commands reach a stage."""

import inspect
import json
import shutil
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, get_type_hints

from panocap.config import loading
from panocap.config.conflicts import in_use, pluggable
from panocap.config.plugins import is_plugin
from panocap.config.schema import Config, Raw
from panocap.config.starting import STARTER, model_path
from panocap.io.files import digest
from panocap.io.formats import Json
from panocap.plan import jobs
from panocap.plan.fingerprint import stage_root
from panocap.runtime.errors import PanocapError, some

_RELEASED_ENVIRONMENT = "e6f3e9ed94e1a6303d78249a98dcb2832fcacf14ede095b7ca329fb34f26a35b"
# The user's files that each stage reads. Those rules go by dates, so their content is added.
_READS = {
    "list_images": ("things", "stuff"),
    "split_captions": ("captions",),
    "read_masks": ("things", "stuff"),
    "fit_light": ("things", "stuff"),
}
_plans: list[Any] = []  # Of the Snakefile that is being read.


def resolve(raw: Raw) -> Config:
    from panocap.cache.start import prepare
    from panocap.data.sources import own
    from panocap.plan.data import DataPlan
    from panocap.plan.features import FeaturePlan

    config = loading.resolve(raw)
    if unknown := _beyond_those_rules(config):
        raise PanocapError(
            f"This workspace has the rules of an earlier panocap, which know no {some(unknown)}. "
            "Run `panocap init --upgrade .` in it."
        )
    _plans[:] = [plan := DataPlan(config)]
    vars(own)["digests"] = partial(_selection, plan)
    # Those rules pass on the config alone. The rest is among their globals.
    if workflow := inspect.stack(0)[1].frame.f_globals.get("workflow"):
        if workflow.is_main_process:
            prepare(FeaturePlan(plan))
        if any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method):
            _renew_environment(Path(workflow.basedir, "envs/panocap.yaml"))
    return config


def _beyond_those_rules(config: Config) -> list[str]:
    methods = in_use(config).values()
    shared = config.regions.model_dump(exclude={"shards"})
    used = {
        "plug-ins": any(is_plugin(name) for _, name, _ in pluggable(config)),
        "sources": config.sources,
        "measures of claims": any(claim.measure != "CIDEr" for claim in config.claims),
        "outside results": config.outside,
        "sweeps": any(method.sweep for method in config.methods.values()),
        "imported features": any(config.features[m.recipe].imported for m in methods),
        "ensembles": any(method.ensemble for method in methods),
        "starter model": any(model_path(m.xe.start_from or "") == STARTER for m in methods),
        "untrained rows": any(not method.train for method in methods),
        "regions of a method's own": any(m.regions.model_dump() != shared for m in methods),
    }
    return [name for name in used if used[name]]


def _selection(plan: Any, *_: object) -> list[str | None]:
    return plan.selection


def _renew_environment(path: Path) -> None:
    """Today's stages need more packages. A file that its user has edited is left alone."""
    from panocap.plan.workspace import ENVIRONMENT

    if digest(path) == _RELEASED_ENVIRONMENT:
        shutil.copyfile(ENVIRONMENT, path)


def job(stage: str | None, *chosen: str, **settings: object) -> str:
    [plan] = _plans
    if stage in _READS:
        # Their own digest covers the user's photos already, but not a copy of public ones.
        roles = ("photos",) if stage == "list_images" and not plan.own else _READS[stage]
        digests = jobs.without_traceback(plan.digests)(*roles)
        settings["depends"] = [settings.get("depends"), digests]
        settings["columns"] = plan.data.columns
    if stage in ("train_scst", "predict"):
        settings["decoder"] = chosen[0].rpartition(".")[2]
    modules = [module for module in chosen if not module.endswith(".annotations")]
    return jobs.job(stage, *modules, **settings)


def translate(call: str, stage: str, job: str, log: str) -> tuple[str, list[str]]:
    """The label and the arguments of today's command.

    Those rules hand every stage all of their files and options, and it takes the ones it names.
    """
    details, settings = json.loads(call), json.loads(job)
    given = details["options"] | details["input"] | details["output"]
    if stage in _READS:
        if stage == "list_images":
            given |= {"things": [], "stuff": []} | given["annotations"]
        given["data"] = _data(stage, settings, given)
    if stage == "publish" and isinstance(given["result"], list):
        stage, given["results"] = "publish_folder", given["result"]
    if stage == "train_xe":
        given["start"] = settings["schedule"]["start_from"]
    function = getattr(import_module(stage_root(stage).partition(":")[0]), stage)
    wanted = get_type_hints(function)
    settings |= {name: given[name] for name in given if name in wanted and name not in settings}
    return " ".join(details["wildcards"]), [stage, json.dumps(settings), "--log", log]


def _data(stage: str, settings: Json, given: Json) -> Json:
    """Today's stages get the whole `data` section, where those got some of its keys."""
    data = loading.defaults().data.model_dump()
    data |= {key: settings.pop(key) for key in ("source", "columns", "holdout") if key in settings}
    if stage == "list_images":
        data["holdout"] = given["holdout"]
    if stage == "split_captions":
        data["limit"] = settings.pop("limit")
    return data
