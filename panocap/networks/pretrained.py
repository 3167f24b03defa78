"""What the frozen, pretrained networks share: their input, and loading their weights safely."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
from PIL import Image
from torch import Tensor, nn

from panocap.io.checkpoints import read_checkpoint
from panocap.networks.hardware import Hardware
from panocap.networks.linear import Linear
from panocap.runtime.errors import PanocapError, some

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Layers that transformers builds, checkpoints lack, and no output that we read depends on.
_UNUSED = re.compile(r"^pooler\.|\.swin\.layernorm\.")


def resized(picture: Image.Image, scale: float, stride: int = 1) -> Image.Image:
    """Scale to whole multiples of `stride`, so that a feature map's cells tile the photo."""
    width, height = (max(1, round(side * scale / stride)) * stride for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def scale_for(picture: Image.Image, size: int) -> float:
    """To the area of a square of side `size`. Enlarging adds no detail, so it stops at 1.5."""
    return min(size / (picture.width * picture.height) ** 0.5, 1.5)


def as_input(
    pictures: Sequence[Image.Image],
    device: torch.device,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Tensor:
    """[n, 3, height, width], channels last in memory."""
    pixels = torch.from_numpy(np.array(pictures)).to(device) / 255
    return ((pixels - pixels.new_tensor(mean)) / pixels.new_tensor(std)).permute(0, 3, 1, 2)


def frozen(network: Any, hardware: Hardware) -> Any:
    """Ready to run, without gradients, under `hardware.autocast()`."""
    network.eval().requires_grad_(False)
    for layer in network.modules():
        if hardware.precision == "bf16" and isinstance(layer, nn.Conv2d | nn.Linear):
            layer.bfloat16()  # Or autocast would convert them again for every photo.
        elif type(layer) is nn.Linear:
            layer.__class__ = Linear
    return network.to(hardware.device, memory_format=torch.channels_last)


def fold_batch_norms(network: Any) -> Any:
    """Merge each norm into the convolution that is listed before it, which saves a pass over a map.

    For plain ResNets only. In other networks, the layer before need not be the one that feeds it.
    """
    for parent in list(network.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("BatchNorm2d"):
                statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())
    return network


def from_transformers(auto_class: str, folder: Path) -> Any:
    """Load a model with one of transformers' classes, and refuse one with weights missing."""
    import transformers  # Seconds to import, and most backbones do without.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            folder, output_loading_info=True, trust_remote_code=False, dtype=torch.float32
        )
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        cause = str(error).splitlines()[0]
        raise PanocapError(
            f"{folder} does not load as {auto_class} ({cause}). Name another."
        ) from None
    if missing := [key for key in report["missing_keys"] if not _UNUSED.search(key)]:
        raise PanocapError(f"{folder} lacks the weights {some(sorted(missing))}. Name another.")
    return model


def load_strictly(network: nn.Module, path: Path, ignore: tuple[str, ...] = ()) -> None:
    """Load a checkpoint that has just the network's weights, keys ending in `ignore` aside."""
    ignore = (*ignore, "num_batches_tracked")
    given = {k: v for k, v in read_checkpoint(path).items() if not k.endswith(ignore)}
    wanted = {k: v for k, v in network.state_dict().items() if not k.endswith(ignore)}
    odd = given.keys() ^ wanted.keys() or {k for k in wanted if given[k].shape != wanted[k].shape}
    if odd:
        raise PanocapError(
            f"{path} is not a checkpoint of this network: they differ in {some(sorted(odd))}. "
            "Name the weights that belong to it."
        )
    network.load_state_dict(given, strict=False)
