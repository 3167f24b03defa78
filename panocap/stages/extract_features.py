"""Pool a backbone's features under one shard's things, stuff or grid, into one Zarr store."""

from itertools import islice
from pathlib import Path

from safetensors.numpy import load, save

from panocap.config.schema import Precision, Recipe
from panocap.data.photos import pictures, read_images
from panocap.features.backbones import Backbone
from panocap.features.pooling import GLOBAL, VIEWS, photo_features
from panocap.features.store import write_store
from panocap.io.journal import Journal
from panocap.networks.hardware import claim
from panocap.regions.region import read_recipe, read_regions
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import track


def extract_features(
    recipe: Recipe,
    kind: str,
    shard: tuple[int, int],
    precision: Precision,
    images: Path,
    device: str,
    state: Path,
    store: Path,
    regions: Path | None = None,
) -> None:
    photos, journal = read_images(images, *shard), Journal(state / "features")
    ids = [photo.id for photo in photos]
    found = dict(read_regions(regions, kind)) if regions else {id: [] for id in ids}
    if list(found) != ids:
        raise PanocapError(f"{regions} is not of the photos in {images}. Delete it and run again.")
    with claim(device, precision) as hardware:
        maps = Backbone(recipe, hardware).maps(pictures(photos[journal.count :]))
        work = zip(islice(found.values(), journal.count, None), maps, strict=True)
        for members, features in track(work, "photos", len(photos), journal.count):
            journal.append(save(photo_features(features, {kind: members}, recipe)))
    pooled = [load(item) for item in journal]
    views = {view: [photo[view] for photo in pooled] for view in (GLOBAL, *VIEWS[kind])}
    segmenter = read_recipe(regions) if regions else None
    made = {"features": recipe.model_dump(), "kind": kind, "segmenter": segmenter}
    write_store(store, ids, views, made | {"precision": hardware.precision})
