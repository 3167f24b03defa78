"""Quick checks before the long work. Only those that need PyTorch import it."""

import shutil
from importlib.resources import files
from pathlib import Path

from panocap.config.schema import Detectron2, Precision, Recipe, Segmenter
from panocap.data.decoding import decode
from panocap.evaluation.java import tokenise
from panocap.io.files import write_text
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log

_PORTRAIT = "mpl-data/sample_data/grace_hopper.jpg"  # A photo that needs no download.


def check_machine(
    device: str, segmenters: list[Segmenter], space: dict[Path, int], passed: Path
) -> None:
    if device == "cuda":
        _check_gpu()
    tokenise(["Java works."])
    for segmenter in segmenters:
        if isinstance(segmenter, Detectron2):
            from panocap.regions.segmenters.detectron2 import zoo_config

            zoo_config(segmenter, "cpu")
    _check_space(space)
    log.info("Java, the device and the disk space are in order")
    write_text(passed, "passed\n")


def _check_gpu() -> None:
    import torch  # Seconds to import, and a CPU run can do without.

    from panocap.runtime.devices import why_no_gpu

    if not torch.cuda.is_available():
        raise PanocapError(
            f"This config asks for a GPU, but {why_no_gpu()}. On CPUs the paper's run is an "
            "estimated 2,000 to 4,000 core-hours: weeks on 8 cores. For a laptop's run, add "
            "`--configfile config/coco-cpu.yaml`. To go on regardless, add `--config device=cpu`."
        )


def _check_space(space: dict[Path, int]) -> None:
    for folder in space:
        folder.mkdir(parents=True, exist_ok=True)
    for folder in space:
        disk = folder.stat().st_dev
        needed = sum(size for other, size in space.items() if other.stat().st_dev == disk)
        if (free := shutil.disk_usage(folder).free) < needed:
            raise PanocapError(
                f"The disk of {folder} has {free / 1e9:.1f} GB free, and this run needs about "
                f"{needed / 1e9:.1f} GB. Free some space, or make {folder} a link to a larger disk."
            )


def check_network(
    precision: Precision,
    device: str,
    passed: Path,
    segmenter: Segmenter | None = None,
    recipe: Recipe | None = None,
) -> None:
    from panocap.features.backbones import Backbone
    from panocap.features.pooling import photo_features
    from panocap.networks.hardware import claim
    from panocap.regions.segmenters import load_segmenter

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
