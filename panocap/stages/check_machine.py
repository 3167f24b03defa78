"""Before any download: is there a Java, the device, the segmenters' library and the disk space?"""

import shutil
from pathlib import Path

from panocap.config import Segmenter
from panocap.errors import PanocapError
from panocap.evaluation.tokeniser import tokenise
from panocap.files import write_text
from panocap.progress import log


def run(device: str, segmenters: list[Segmenter], space: dict[Path, int], passed: Path) -> None:
    if device == "cuda":
        _check_gpu()
    tokenise(["Java works."])
    for segmenter in segmenters:
        if segmenter.kind == "detectron2":
            from panocap.regions.segmenters.detectron2 import zoo_config

            zoo_config(segmenter, "cpu")
    _check_space(space)
    log.info("Java, the device and the disk space are in order")
    write_text(passed, "passed\n")


def _check_gpu() -> None:
    import torch  # Seconds to import, and a CPU run can do without.

    from panocap.hardware import why_no_gpu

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
