"""From Snakemake's merged YAML to checked settings, before any job starts."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from panocap.config.schema import Config, Method, Raw, Recipe, Segmenter
from panocap.runtime.errors import PanocapError, bullets

_OVERRIDABLE = ("decoder", "xe", "scst", "decoding")
_SHOW_ATTEND_TELL = ("soft_attention", "hard_attention")
_FINDS = {"deeplab": {"stuff"}}  # Other kinds of segmenter find both.


def resolve(raw: Raw) -> Config:
    raw = _inherit(_nulls(raw))
    try:
        config = Config.model_validate(raw)
    except ValidationError as error:
        problems = _explain(error, raw)
    else:
        problems = _conflicts(config)
    if problems:
        raise PanocapError(f"The config is not valid:{bullets(problems)}\nSee config/README.md.")
    return config


def _nulls(value: Any) -> Any:
    """Nested `--config` values arrive as strings. Pydantic converts all of them but null."""
    if isinstance(value, dict):
        return {key: _nulls(item) for key, item in value.items()}
    return None if value in ("null", "None", "~") else value


def _inherit(raw: Raw) -> Raw:
    """A method overrides the shared sections, and a feature recipe overrides the default one."""

    def over(base: Any, own: Any) -> Any:
        return {**base, **own} if isinstance(base, dict) and isinstance(own, dict) else own

    for key in ("seeds", "compare"):
        if not isinstance(raw.get(key, []), list):
            raw[key] = [raw[key]]
    if isinstance(recipes := raw.get("features"), dict):
        raw["features"] = {key: over(recipes.get("default"), own) for key, own in recipes.items()}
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
            problems.append(f"{key}: {fault['msg']}, not {fault['input']!r}")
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
    data = config.data
    if data.source == "own":
        missing = [key for key in ("folder", "captions") if not getattr(data, key)]
        problems += [f"data.{key}: your own data needs this path" for key in missing]
    elif data.captions and data.source != "flickr30k":
        problems.append("data.captions: it is read only with data.source: own or flickr30k")
    if data.source == "flickr30k" and not data.folder:
        problems.append("data.folder: Flickr30k cannot be downloaded, so name your copy's photos")
    if data.holdout.val + data.holdout.test >= 1:
        problems.append("data.holdout: val and test leave no photos for training")
    return problems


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
    if segmenter.kind == "detectron2" and "panoptic" not in segmenter.config.lower():
        return {"things"}
    return _FINDS.get(segmenter.kind, {"things", "stuff"})
