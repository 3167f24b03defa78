"""Before the long work: put one real photo through a segmenter or a backbone."""

from importlib.resources import files
from pathlib import Path

from panocap.config import Precision, Recipe, Segmenter
from panocap.data.pictures import decode
from panocap.errors import some
from panocap.features.backbones import Backbone
from panocap.features.pooling import photo_features
from panocap.files import write_text
from panocap.hardware import claim
from panocap.progress import log
from panocap.regions.segmenter import load_segmenter

_PORTRAIT = "mpl-data/sample_data/grace_hopper.jpg"  # A photo that needs no download.


def run(
    precision: Precision,
    device: str,
    passed: Path,
    segmenter: Segmenter | None = None,
    recipe: Recipe | None = None,
) -> None:
    picture = decode(files("matplotlib").joinpath(_PORTRAIT).read_bytes())
    with claim(device, precision) as hardware:
        if segmenter:
            labels = [region.label for region in load_segmenter(segmenter, hardware)(picture)]
            log.info(f"in a portrait, it finds: {some(labels, 10) or 'nothing'}")
        if recipe:
            features = Backbone(recipe, hardware)(picture)
            photo_features(features, {}, recipe)
            log.info(f"for a portrait, its map is {' x '.join(map(str, features.shape))}")
    write_text(passed, "passed\n")
