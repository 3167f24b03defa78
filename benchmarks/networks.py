"""Seconds per 640x480 photo, and peak memory, of the paper's networks with seeded weights.

python -m benchmarks.networks [--device cuda]
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import torch
import torchvision

from panocap.evaluation.tables import aligned
from panocap.features.backbones import Backbone
from panocap.hardware import claim
from panocap.regions.segmenter import load_segmenter
from panocap.regions.segmenters.deeplab import Network
from tests.support.makers import DEFAULTS, changed, picture
from tests.support.weights import detectron2_weights

REPEATS = 2


def measure(name: str, device: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, claim(device, "auto") as hardware:
        weights = str(Path(folder, "weights.pth"))
        if name == "resnet101":
            torch.save(torchvision.models.resnet101().state_dict(), weights)
            network = Backbone(changed(DEFAULTS.features["default"], weights=weights), hardware)
        else:
            if name == "deeplab":
                torch.save(Network().state_dict(), weights)
            else:
                weights = detectron2_weights(Path(folder), name)
            network = load_segmenter(changed(DEFAULTS.segmenters[name], weights=weights), hardware)
        photo, times = picture(640, 480), []
        for _ in range(1 + REPEATS):
            started = time.perf_counter()
            network(photo)
            if hardware.device.type == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter() - started)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"network": name, "seconds": f"{min(times[1:]):.2f}", "GB": f"{memory:.1f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    jobs = [(name, parser.parse_args().device) for name in ("mask_rcnn", "deeplab", "resnet101")]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print(aligned(pool.starmap(measure, jobs, chunksize=1)))
