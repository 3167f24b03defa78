"""Frozen networks that turn a photo into a map of feature vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from panocap.config import plugins
from panocap.config.schema import Recipe
from panocap.data.decoding import centre_square, read_ahead
from panocap.features.attributes import colours
from panocap.features.weights import TORCHVISION, weights_of
from panocap.io.files import read_json
from panocap.io.weights import locate
from panocap.networks.batches import Batched
from panocap.networks.hardware import Hardware
from panocap.networks.pretrained import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    as_input,
    fold_batch_norms,
    from_transformers,
    frozen,
    load_strictly,
    resized,
    scale_for,
)
from panocap.runtime.errors import PanocapError


@dataclass(frozen=True)
class _Network:
    """What every backbone offers, a plug-in's class too."""

    # [n, 3, H, W] -> [n, D, H / stride, W / stride], or a transformer's [n, tokens, D].
    forward: Callable[[Tensor], Tensor]
    stride: int
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD


class Backbone:
    def __init__(self, recipe: Recipe, hardware: Hardware) -> None:
        self.recipe, self.hardware = recipe, hardware
        self.network = _load(recipe, hardware)
        self.batched = Batched(self._forward, hardware)

    def __call__(self, picture: Image.Image) -> Tensor:
        """[D, rows, columns]. With `class_token`, D more channels hold that token in each cell."""
        return self._forward([self._sized(picture)])[0]

    def maps(self, pictures: Iterable[Image.Image]) -> Iterator[Tensor]:
        """Each picture's map, in order."""
        return self.batched(read_ahead(self._sized, pictures))

    def _sized(self, picture: Image.Image) -> Image.Image:
        if crop := self.recipe.crop:
            picture = picture.resize(
                (crop, crop), Image.Resampling.BICUBIC, centre_square(picture.size)
            )
        scale = min(1, self.recipe.max_side / max(picture.size))
        if size := self.recipe.size:
            scale = scale_for(picture, size)
        return resized(picture, scale, self.network.stride)

    @torch.inference_mode()
    def _forward(self, pictures: list[Image.Image]) -> Tensor:
        network = self.network
        pixels = as_input(pictures, self.hardware.device, network.mean, network.std)
        with self.hardware.autocast():
            output = network.forward(pixels).float()
        return feature_maps(output, pictures, network.stride, self.recipe)


def feature_maps(
    output: Tensor, pictures: Sequence[Image.Image], stride: int, recipe: Recipe
) -> Tensor:
    """[n, D, rows, columns] from a network's output for `pictures`, with what the recipe adds."""
    maps = _as_map(output, pictures[0].height // stride, pictures[0].width // stride)
    planes, (rows, columns) = [maps], maps.shape[2:]
    if recipe.attributes:
        planes.append(torch.stack([colours(p, rows, columns) for p in pictures]).to(maps))
    if recipe.class_token:
        if output.ndim == 4 or output.shape[1] == rows * columns:
            raise PanocapError(f"{recipe.backbone} has no class token. Set class_token to false.")
        planes += [output[:, 0, :, None, None].expand_as(maps), *planes[1:]]
    return torch.cat(planes, 1) if len(planes) > 1 else maps


def _load(recipe: Recipe, hardware: Hardware) -> _Network:
    if plugins.is_plugin(recipe.backbone):
        return _outside(recipe, hardware)
    if recipe.backbone == "tiny":
        return _tiny(hardware)
    path = locate(weights_of(recipe))
    if recipe.backbone.startswith(TORCHVISION):
        return _torchvision(recipe.backbone.removeprefix(TORCHVISION), path, hardware)
    config = read_json(path / "config.json")
    return (_timm if "architecture" in config else _transformers)(path, config, hardware)


def _outside(recipe: Recipe, hardware: Hardware) -> _Network:
    torch.manual_seed(0)  # Layers that it leaves untrained must be the same in every job.
    network = plugins.build(recipe.backbone, recipe.settings, hardware)
    stride = getattr(network, "stride", None)
    if not isinstance(network, nn.Module) or not isinstance(stride, int):
        raise PanocapError(f"{recipe.backbone} must be a torch.nn.Module with a whole `stride`.")
    mean, std = getattr(network, "mean", IMAGENET_MEAN), getattr(network, "std", IMAGENET_STD)
    return _Network(frozen(network, hardware), stride, mean, std)


def _tiny(hardware: Hardware) -> _Network:
    """Fixed, untrained filters. They tell colours and textures apart and need no download."""
    network = nn.Sequential(nn.Conv2d(3, 64, 4, 4, bias=False), nn.ReLU(), nn.AvgPool2d(4))
    filters = torch.sin(torch.arange(64 * 3 * 16, dtype=torch.float64) ** 2).view(64, 3, 4, 4)
    network.load_state_dict({"0.weight": (filters / 4 + filters[:, :, :1, :1]) / 8})
    return _Network(frozen(network, hardware), stride=16)


def _torchvision(name: str, path: Path, hardware: Hardware) -> _Network:
    from torchvision.models import VGG, ResNet, get_model

    model = get_model(name)
    load_strictly(model, path)
    if isinstance(model, ResNet):
        trunk = nn.Sequential(*list(fold_batch_norms(model).children())[:-2])
        return _Network(frozen(trunk, hardware), stride=32)
    if isinstance(model, VGG):  # The last convolution, before its pooling.
        return _Network(frozen(model.features[:-1], hardware), stride=16)
    raise PanocapError(f"Of torchvision, ResNets and VGGs are backbones. For {name}, use timm's.")


def _timm(folder: Path, config: Any, hardware: Hardware) -> _Network:
    import timm

    name = f"local-dir:{folder}"
    try:  # Vision transformers must be told that sizes vary; others do not know the option.
        model = timm.create_model(name, pretrained=True, dynamic_img_size=True)
    except TypeError:
        model = timm.create_model(name, pretrained=True)
    model = frozen(
        fold_batch_norms(model) if type(model) is timm.models.ResNet else model, hardware
    )
    last = model.feature_info[-1]

    def forward(pixels: Tensor) -> Tensor:
        output = model.forward_features(pixels)
        if str(getattr(model, "output_fmt", "")).endswith("NHWC"):
            return output.permute(0, 3, 1, 2)
        return output

    settings = model.pretrained_cfg
    return _Network(forward, last["reduction"], settings["mean"], settings["std"])


def _transformers(folder: Path, config: Any, hardware: Hardware) -> _Network:
    model = from_transformers("AutoModel", folder)
    model = frozen(getattr(model, "vision_model", model), hardware)
    has_patches = hasattr(model.config, "patch_size") and not hasattr(model.config, "depths")
    stride = model.config.patch_size if has_patches else 32
    options = {"interpolate_pos_encoding": True} if has_patches else {}

    def forward(pixels: Tensor) -> Tensor:
        return model(pixels, **options).last_hidden_state

    return _Network(forward, stride, *pixel_statistics(folder))


def pixel_statistics(folder: Path) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and the deviation by which a model of transformers wants its pixels normalised."""
    preprocessor = folder / "preprocessor_config.json"
    settings = read_json(preprocessor) if preprocessor.exists() else {}
    mean, std = settings.get("image_mean", IMAGENET_MEAN), settings.get("image_std", IMAGENET_STD)
    return tuple(mean), tuple(std)


def _as_map(output: Tensor, rows: int, columns: int) -> Tensor:
    """Lay a transformer's [n, tokens, D] out as a map. Class and register tokens come first."""
    if output.ndim == 4:
        return output
    return output[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
