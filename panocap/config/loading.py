"""From layers of YAML to checked settings, before any job starts."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from panocap.config.plugins import class_path, is_plugin
from panocap.config.schema import Config, Data, Method, OutsideSegmenter, Raw, Recipe, Segmenter
from panocap.runtime.errors import PanocapError, bullets

DEFAULTS = Path(__file__).with_name("defaults.yaml")
RENAMED = {"rate": "learning_rate", "average": "ema"}  # Released keys of `xe` and `scst`.
_OVERRIDABLE = ("decoder", "xe", "scst", "decoding")
_SHOW_ATTEND_TELL = ("soft_attention", "hard_attention")
_FINDS = {"deeplab": {"stuff"}}  # Other kinds of segmenter find both.
_COLUMNS = {"dataset", "method", "stage", "images", "seeds", "words", "distinct", "cut_off"}
_COLUMNS |= {"BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE-L", "METEOR", "CIDEr"}


@cache
def defaults() -> Config:
    return resolve()


def resolve(*layers: Raw) -> Config:
    """The defaults, with each layer laid over those before it."""
    base = yaml.safe_load(DEFAULTS.read_bytes())
    raw = _inherit(reduce(_laid_over, (_renamed(_nulls(layer)) for layer in layers), base))
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        problems = _explain(error, raw)
    else:
        problems = [*_conflicts(config), *_data_faults(config), *_cycles(config)]
    if problems:
        raise PanocapError(f"The config is not valid:{bullets(problems)}\nSee config/README.md.")
    return config


def _laid_over(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    if "kind" in base and own.get("kind", base["kind"]) != base["kind"]:
        return own  # A segmenter of another kind has other keys.
    return base | {key: _laid_over(base.get(key), value) for key, value in own.items()}


def _renamed(value: Any, section: str = "") -> Any:
    """Where Snakemake has merged both names of a key, the later file's comes later, and wins."""
    if not isinstance(value, dict) or section == "settings":
        return value
    names = RENAMED if section in ("xe", "scst") else {}
    return {names.get(key, key): _renamed(item, key) for key, item in value.items()}


def _nulls(value: Any) -> Any:
    """Nested `--config` values arrive as strings. Pydantic converts all of them but null."""
    if isinstance(value, dict):
        return {key: _nulls(item) for key, item in value.items()}
    return None if value in ("null", "None", "~") else value


def _inherit(raw: Raw) -> Raw:
    """A method overrides the shared sections, a recipe the default one, and a source `data`."""

    def over(base: Any, own: Any) -> Any:
        return {**base, **own} if isinstance(base, dict) and isinstance(own, dict) else own

    for key in ("seeds", "compare"):
        if not isinstance(raw.get(key, []), list):
            raw[key] = [raw[key]]
    if isinstance(recipes := raw.get("features"), dict):
        raw["features"] = {key: over(recipes.get("default"), own) for key, own in recipes.items()}
    if isinstance(sources := raw.get("sources"), dict) and isinstance(raw["data"], dict):
        for key, own in sources.items():
            shared = raw["data"] | {"source": key, "mirror": raw["mirror"]}
            sources[key] = _laid_over(shared, own or {})
    if isinstance(methods := raw.get("methods"), dict):
        for key, method in methods.items():
            if isinstance(method, dict):
                method.setdefault("name", key)
                extra = ["show_attend_tell"] * (method.get("model") in _SHOW_ATTEND_TELL)
                for section in (*_OVERRIDABLE, *extra):
                    method[section] = over(raw.get(section), method.get(section, {}))
    return raw


def _explain(error: ValidationError, raw: Raw) -> list[str]:
    faults = {fault["loc"]: fault for fault in error.errors()}
    problems = []
    for place, fault in faults.items():
        if place[0] == "methods" and place[2:] in faults:
            continue  # Inherited from a shared section, and reported there.
        if place[0] == "segmenters" and len(place) > 3:
            place = (*place[:2], *place[3:])  # Pydantic puts the kind into the path.
        key = ".".join(map(str, place))
        if fault["type"] == "extra_forbidden":
            problems.append(f"{key}: there is no such key{_hint(place, raw)}")
        elif fault["type"] == "missing":
            problems.append(f"{key}: a value is needed")
        else:
            problems.append(
                f"{key}: {fault['msg'].removeprefix('Value error, ')}, not {fault['input']!r}"
            )
    return problems


def _hint(place: tuple[int | str, ...], raw: Any) -> str:
    for key in place[:-1]:
        raw = raw[key]
    close = get_close_matches(str(place[-1]), [str(key) for key in raw if key != place[-1]], 1)
    return f" (did you mean {close[0]}?)" if close else ""


def _conflicts(config: Config) -> list[str]:
    problems = []

    def expect(key: str, name: str, section: str) -> bool:
        known = getattr(config, section)
        if name not in known:
            problems.append(f"{key}: {name!r} is not one of the {section}: {', '.join(known)}")
        return name in known

    methods = {
        key: config.methods[key] for key in config.compare if expect("compare", key, "methods")
    }
    for key, method in methods.items():
        if expect(f"methods.{key}.recipe", method.recipe, "features"):
            faults = _method_faults(method, config.features[method.recipe])
            problems += [f"methods.{key}.{fault}" for fault in faults]
    for name in (name for claim in config.claims for name in (claim.method, claim.baseline)):
        expect("claims", name, "methods")
    for kind in ("things", "stuff"):
        name = getattr(config.regions, kind)
        if expect(f"regions.{kind}", name, "segmenters") and kind not in finds(
            config.segmenters[name]
        ):
            problems.append(f"regions.{kind}: {name} does not find {kind}; name another segmenter")
    names = [config.methods[key].name for key in config.compare if key in methods]
    for key, values in (("compare", names), ("seeds", config.seeds)):
        if len(set(values)) < len(values):
            problems.append(f"{key}: each may stand only once in {values}")
    problems += [
        f"metrics.{name}: the tables have such a column already; choose another name"
        for name in config.metrics
        if name in _COLUMNS
    ]
    return problems


def data_sets(config: Config) -> dict[str, Data]:
    """The sources of a join, or the one data set, by their places in the config."""
    return {f"sources.{key}": data for key, data in config.sources.items()} or {"data": config.data}


def _data_faults(config: Config) -> Iterator[str]:
    for place, data in data_sets(config).items():
        if data.source == "own" or is_plugin(data.source):
            missing = [key for key in ("folder", "captions") if not getattr(data, key)]
            yield from (f"{place}.{key}: your own data needs this path" for key in missing)
        elif data.captions and data.source != "flickr30k":
            yield f"{place}.captions: it is read only with {place}.source: own or flickr30k"
        if data.source == "flickr30k" and not data.folder:
            yield f"{place}.folder: Flickr30k cannot be downloaded, so name your copy's photos"
        if data.holdout.val + data.holdout.test >= 1:
            yield f"{place}.holdout: val and test leave no photos for training"
    for key, name, settings in pluggable(config):
        if settings and not class_path(name):
            yield f"{key}.settings: only a plug-in has these, and {name} is built in"


def pluggable(config: Config) -> Iterator[tuple[str, str, Raw]]:
    """The key, name and own settings of each part of the run that may be a plug-in."""
    methods = {key: config.methods[key] for key in config.compare if key in config.methods}
    for place, data in data_sets(config).items():
        yield place, data.source, data.settings
    for key, method in methods.items():
        yield f"methods.{key}", method.model, method.settings
        if recipe := config.features.get(method.recipe):
            yield f"features.{method.recipe}", recipe.backbone, recipe.settings
    for key in sorted({config.regions.things, config.regions.stuff}):
        if isinstance(segmenter := config.segmenters.get(key), OutsideSegmenter):
            yield f"segmenters.{key}", segmenter.kind, segmenter.settings
    for key, metric in config.metrics.items():
        yield f"metrics.{key}", metric.metric, metric.settings


def trained_here(config: Config, path: str | None) -> str | None:
    """The method whose model file `path` is, if this very run makes it."""
    pattern = rf"results/{config.name}/models/([\w-]+)/seed\d+/(xe|scst)\.safetensors"
    found = re.fullmatch(pattern, os.path.relpath(path)) if path else None
    return found[1] if found and found[1] in config.methods else None


def _cycles(config: Config) -> Iterator[str]:
    for key in (key for key in config.compare if key in config.methods):
        chain = [key]
        while source := trained_here(config, config.methods[chain[-1]].xe.start_from):
            chain.append(source)
            if source in chain[:-1]:
                yield (
                    f"methods.{key}.xe.start_from: {' starts from '.join(chain)}, so none can be "
                    "trained first. Copy the model out of results/, and name the copy"
                )
                break


def _method_faults(method: Method, recipe: Recipe) -> Iterator[str]:
    heads = len(method.attend)
    if method.model == "show_tell" and heads:
        yield "attend: show_tell has no attention, so this must be []"
    if method.model in _SHOW_ATTEND_TELL and heads != 1:
        yield f"attend: {method.model} has one head, such as [[grid]]"
    if method.model == "updown" and not heads:
        yield "attend: updown needs a head, such as [[things]]"
    if recipe.crop and any(view != "grid" for head in method.attend for view in head):
        yield f"recipe: {method.recipe} crops the photo, which regions span; set its crop to null"


def finds(segmenter: Segmenter) -> set[str]:
    """The kinds of region that a segmenter can find."""
    if isinstance(segmenter, OutsideSegmenter):
        return set(segmenter.finds)
    if segmenter.kind == "detectron2" and "panoptic" not in segmenter.config.lower():
        return {"things"}
    return _FINDS.get(segmenter.kind, {"things", "stuff"})
