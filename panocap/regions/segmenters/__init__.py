"""The one interface behind which every segmenter stands, and a module for each `kind`."""

from importlib import import_module
from pathlib import Path
from typing import Protocol

from PIL import Image

from panocap.config.schema import Segmenter as Settings
from panocap.io.formats import Json
from panocap.networks.hardware import Hardware
from panocap.regions.region import Region


class Segmenter(Protocol):
    recipe: Json  # The settings that build it again elsewhere. They end up in the model file.

    def __call__(self, picture: Image.Image, id: str = "") -> list[Region]:
        """The picture's things, stuff or both. Only `annotations` needs the photo's id."""


def load_segmenter(settings: Settings, hardware: Hardware, **files: Path) -> Segmenter:
    """Imported by name, so that editing one segmenter reruns only the jobs that use it."""
    module = import_module(f"panocap.regions.segmenters.{settings.kind}")
    return module.load(settings, hardware, **files)
