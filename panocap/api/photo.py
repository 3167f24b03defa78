"""One photo of a run, with the regions and features that the workflow stored for it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from panocap.api.result import Segment, as_segment
from panocap.data import photos
from panocap.data.entries import Entry
from panocap.features.store import Store, open_store
from panocap.regions.file import read_recipe, read_regions
from panocap.regions.region import Region
from panocap.runtime.errors import PanocapError, some


@dataclass(frozen=True, eq=False)
class Photo:
    id: str
    file: str
    split: str
    references: list[str]
    regions: dict[str, list[Segment]]  # Under "things" and "stuff".
    # [regions, D] for each view, in the order of `regions`. "boxes" goes with the things.
    features: dict[str, np.ndarray] = field(repr=False)
    _listed: photos.Photo = field(repr=False)

    def image(self) -> Image.Image:
        """As the networks saw it. Only this needs the photo's own file."""
        return self._listed.load()


class StoredPhotos:
    def __init__(self, run: Path) -> None:
        self._run = run
        self._stores: dict[Path, tuple[Store, dict[str, int]]] = {}

    def read(self, entry: Entry, folder: str | None) -> Photo:
        listed = self._listed[entry.id]
        listed = replace(listed, root=str(self._run.parents[1] / listed.root))
        regions, features, kinds = {}, {}, set()
        for path in sorted(self._folder(folder).glob("*/*.zarr")):
            store, rows = self._open(path)
            # The first shard that has it is current. Later ones are left from a run with more.
            if (row := rows.get(entry.id)) is None or path.parent in kinds:
                continue
            kinds.add(path.parent)
            for view in store.views:
                span = slice(*map(int, store.offsets(view)[row : row + 2]))
                features[view] = store.rows(view, span).astype(np.float32)
            if (found := self._regions(store, entry.id)) is not None:
                size = listed.width, listed.height
                regions[store.recipe["kind"]] = [as_segment(region, size) for region in found]
        if not features:
            raise PanocapError(f"{self._run} has no features of {entry.id}. Let Snakemake finish.")
        about = entry.id, entry.file, entry.split, list(entry.references)
        return Photo(*about, regions, features, listed)

    @cached_property
    def _listed(self) -> dict[str, photos.Photo]:
        return {photo.id: photo for photo in photos.read_images(self._run / "images.jsonl")}

    def _folder(self, name: str | None) -> Path:
        names = sorted(path.name for path in self._run.glob("features/*/"))
        name = name or (names[0] if len(names) == 1 else "default")
        if names and name not in names:
            raise PanocapError(f"Set `features` to one of those in {self._run}: {some(names, 20)}.")
        return self._run / "features" / name

    def _open(self, path: Path) -> tuple[Store, dict[str, int]]:
        if path not in self._stores:
            store = open_store(path)
            self._stores[path] = store, {id: row for row, id in enumerate(store.ids)}
        return self._stores[path]

    def _regions(self, store: Store, id: str) -> list[Region] | None:
        """Those that the store was pooled under.

        Annotations have a folder for each kind, and imported boxes one for each recipe.
        """
        kind, top = store.recipe["kind"], self._run / "regions"
        imported = f"{store.path.parents[1].name}.imported"
        for path in sorted(top.glob(f"**/{store.path.stem}.jsonl")):
            folder = path.relative_to(top).parts[0]
            fits = folder == imported or folder.partition(".")[2] in ("", kind)
            if fits and read_recipe(path) == store.recipe["segmenter"]:
                return next((found for own, found in read_regions(path, kind) if own == id), None)
        return None
