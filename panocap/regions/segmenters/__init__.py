"""The one interface behind which every segmenter stands, and a module for each `kind`."""

from importlib import import_module
from typing import Protocol

from PIL import Image

from panocap.config import plugins, schema
from panocap.networks.hardware import Hardware
from panocap.regions.region import Region
from panocap.runtime.errors import PanocapError


class Segmenter(Protocol):
    """A class that is built from its settings and the hardware."""

    def __call__(self, picture: Image.Image) -> list[Region]:
        """The picture's things, stuff or both."""


def load_segmenter(settings: schema.Segmenter, hardware: Hardware) -> Segmenter:
    """Imported by name, so that editing one segmenter reruns only the jobs that use it."""
    if not isinstance(settings, schema.OutsideSegmenter):
        return import_module(f"{__name__}.{settings.kind}").load(settings, hardware)
    outside = plugins.build(settings.kind, settings.settings, hardware)

    def checked(picture: Image.Image) -> list[Region]:
        found = outside(picture)
        if not isinstance(found, list) or not all(
            isinstance(region, Region) and region.kind in ("things", "stuff") for region in found
        ):
            raise PanocapError(
                f"{settings.kind} must return a list of Region, each of the kind things or stuff."
            )
        return found

    return checked
