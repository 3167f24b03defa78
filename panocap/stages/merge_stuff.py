"""Merge one shard's stuff into the 15 parent categories."""

from pathlib import Path

from panocap.regions.merge import merge_stuff
from panocap.regions.region import as_record, read_recipe, read_regions, write_regions


def run(min_area: float, regions: Path, merged: Path) -> None:
    records = (as_record(id, merge_stuff(found, min_area)) for id, found in read_regions(regions))
    write_regions(merged, read_recipe(regions) | {"min_area": min_area}, records)
