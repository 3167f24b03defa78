"""The data set's own masks, standing in for a segmenter."""

from pathlib import Path

from PIL import Image

from panocap.config.schema import Annotations as Settings
from panocap.networks.hardware import Hardware
from panocap.regions.region import Region, read_regions
from panocap.runtime.errors import PanocapError


class Annotations:
    """Reads on through the masks, so photos must be asked for in the image list's order."""

    def __init__(self, settings: Settings, hardware: Hardware, masks: Path) -> None:
        self.recipe, self.path, self.records = settings.model_dump(), masks, read_regions(masks)

    def __call__(self, picture: Image.Image, id: str = "") -> list[Region]:
        for annotated, regions in self.records:
            if annotated == id:
                return regions
        raise PanocapError(f"{self.path} has no record for photo {id}. Delete it and run again.")


load = Annotations
