"""All that a costly result depends on, as one digest. Names, shards and folders are not in it."""

import base64
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from panocap.cache import fingerprint
from panocap.config import schema
from panocap.config.plugins import is_plugin
from panocap.config.starting import INLINE, SHIPPED_HEADS
from panocap.data.entries import read_captions
from panocap.data.photos import Photo
from panocap.data.vocabulary import Vocabulary
from panocap.io.digests import content_digest
from panocap.io.files import digest, digest_of
from panocap.io.formats import Json

if TYPE_CHECKING:  # The Snakefile imports this module, and does without NumPy.
    from panocap.regions.region import Region

NAME_WEIGHTS = ("overview", "backbone", "weights", "detector", "encoder")
Keys = tuple[str, ...]  # A photo's key, and any that an earlier release's files know it by.


def photo_keys(photo: Photo) -> Keys:
    if photo.converted:  # Earlier releases saw other pixels.
        return (digest_of([photo.sha256, photo.turned, "converted"]),)
    # A CRC-32 alone would confuse some of COCO's photos, so that key has the id too.
    first_release = digest_of([photo.id, photo.crc32, photo.upright])
    by_content = [digest_of([photo.sha256, photo.turned])] if photo.sha256 else []
    return (*by_content, first_release)


def pooled_keys(photo: Photo, kind: str, regions: Sequence["Region"], recipe: Json) -> Keys:
    known = [(region.label, region.score) for region in regions if recipe.get("attributes")]
    shapes = digest_of([kind, [(region.box, region.mask) for region in regions], *known])
    return tuple(digest_of([key, shapes]) for key in photo_keys(photo))


def segmenter_recipe(settings: schema.Segmenter) -> Json:
    """The settings that build a segmenter again elsewhere. They end up in the model file."""
    recipe = settings.model_dump()
    if isinstance(settings, schema.Light) and not settings.heads.startswith(INLINE):
        heads = SHIPPED_HEADS if settings.heads == "shipped" else Path(settings.heads)
        recipe["heads"] = INLINE + base64.b64encode(heads.read_bytes()).decode()
    return recipe


def local_weights(recipe: Json) -> dict[str, str]:
    """Those of a segmenter's or a backbone's weights that are the user's own files, by key."""
    names = {key: recipe[key] for key in NAME_WEIGHTS if recipe.get(key) not in (None, "tiny")}
    paths = {key: Path(name).expanduser() for key, name in names.items() if len(name) < 250}
    return {key: str(path) for key, path in paths.items() if path.exists()}


def regions_key(recipe: Json, code: str | None = None) -> str:
    return _network_key(recipe, code or fingerprint.results_code("segmenter", recipe["kind"]))


def features_key(recipe: Json, code: str | None = None) -> str:
    plugins = fingerprint.backbone_code(recipe)
    return _network_key(recipe, code or fingerprint.results_code("features", *plugins))


def _network_key(recipe: Json, code: str) -> str:
    """The user's own weights count by their content, wherever they lie."""
    weights = {key: content_digest(path, math.inf) for key, path in local_weights(recipe).items()}
    return digest_of([recipe | weights, code])


def heads_key(settings: Json, data: schema.Data, files: Sequence[Path]) -> str:
    """For a fit of `light`'s heads to the photos, masks and splits in `files`."""
    reading = data.model_dump(include={"holdout", "columns", "settings"})
    source = fingerprint.plugin_code(data.source) if is_plugin(data.source) else None
    return digest_of(
        [_network_key(settings, ""), reading, source, [content_digest(path) for path in files]]
    )


def training_key(
    schedule: schema.Schedule,
    seed: int,
    precision: str,
    captions: Path,
    stores: Sequence[Path],
    start: Path | None,
    architecture: schema.Architecture | None = None,
    vocabulary: Path | None = None,
    plugin: str | None = None,
    matches: Path | None = None,
) -> str:
    """Without `epochs`, on which no step depends, and without panocap's own code."""
    settings = schedule.model_dump(exclude={"epochs", "precision", "start_from"})
    entries = read_captions(captions, "train", "val")
    ids = {entry.id for entry in entries}
    features = [row for path in stores for row in _contents(path, digest(path / "zarr.json"))]
    return digest_of(
        [
            [settings, seed, schedule.precision or precision],
            [(entry.id, entry.split, entry.tokens) for entry in entries],
            sorted(row for row in features if row[0] in ids),
            start and digest(start),
            architecture and architecture.model_dump(),
            vocabulary and Vocabulary.read(vocabulary).words,
            plugin and fingerprint.plugin_code(plugin),
            *([digest(matches)] if matches else []),
        ]
    )


@cache
def _contents(path: Path, _version: str) -> list[tuple[str, str, str]]:
    from panocap.features.store import open_store  # Segmenting does without Zarr.

    store = open_store(path)
    recipe = digest_of({key: store.recipe[key] for key in ("features", "kind", "segmenter")})
    checksums = zip(*(store.photo_checksums(view).tolist() for view in store.views), strict=True)
    return [(id, recipe, str(own)) for id, own in zip(store.ids, checksums, strict=True)]
