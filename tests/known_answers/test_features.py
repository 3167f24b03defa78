"""Photos are decoded, and their features pooled, as the released code did."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from tests.known_answers import adapter
from tests.known_answers.answers import check, sample, sketch
from tests.known_answers.inputs import FIRST_RELEASE, PORTRAIT, picture, seeded, small_transformer

RECIPE = {"weights": None, "max_side": 96, "pooling": "weighted", "crop": None, "cells": 2}
# Each recipe's backbone and overview are the names of seeded networks, which `network` makes.
RECIPES = {
    "tiny": {"backbone": "tiny"},
    "literal": {"backbone": "tiny", "pooling": "literal"},
    "crop": {"backbone": "tiny", "crop": 64, "cells": 3},
    "size": {"backbone": "tiny", "size": 128},
    "attributes": {"backbone": "tiny", "attributes": True},
    "torchvision-resnet": {"backbone": "torchvision/resnet18"},
    "torchvision-vgg": {"backbone": "torchvision/vgg11"},
    "timm-resnet": {"backbone": "test_resnet"},
    "timm-vit": {"backbone": "test_vit", "class_token": True},
    "timm-channels-last": {"backbone": "test_mambaout"},
    "transformers-resnet": {"backbone": "ResNet"},
    "transformers-clip": {"backbone": "CLIPVision"},
    "class-token": {"backbone": "Dinov2", "class_token": True, "attributes": True},
    "overview": {"backbone": "Dinov2", "overview": "test_vit", "size": 64, "attributes": True},
}


def network(name, folder):
    """The keys of a recipe that name this network."""
    if name == "tiny":
        return {"backbone": name}
    (folder := folder / name.replace("/", "-")).mkdir()
    if name.startswith("torchvision/"):
        from torchvision.models import get_model

        with torch.device("meta"):
            model = get_model(name.removeprefix("torchvision/"))
        shapes = {key: tensor.shape for key, tensor in model.state_dict().items()}
        model.classifier = None  # VGG's is unused, and would take 500 MB.
        weights = {key: torch.zeros(()).expand(shape) for key, shape in shapes.items()}
        weights |= seeded(model.to_empty(device="cpu")).state_dict()
        torch.save(weights, folder / "weights.pth")
        return {"backbone": name, "weights": str(folder / "weights.pth")}
    if name.startswith("test_"):
        import timm

        model = seeded(timm.create_model(name))
        save_file(model.state_dict(), folder / "model.safetensors")
        config = {"architecture": name, "pretrained_cfg": model.pretrained_cfg}
        (folder / "config.json").write_text(json.dumps(config))
        return {"backbone": str(folder)}
    return {"backbone": small_transformer(folder, name)}


def regions():
    """The portrait's, with a part whose label has two words, and a region without pixels."""
    things, stuff = (
        [region for region in FIRST_RELEASE["regions"] if region["kind"] == kind][:2]
        for kind in ("things", "stuff")
    )
    sliver = {"box": [3, 1, 3.2, 9], "mask": {"size": [10, 10], "counts": "T3"}}
    things += [things[0] | {"label": "part"}, things[0] | {"label": "Traffic light"} | sliver]
    return {"things": things, "stuff": stuff, "grid": []}


@pytest.mark.certifies("features")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * n.endswith("vgg")) for n in RECIPES]
)
def test_pooled_vectors(name, tmp_path):
    recipe = RECIPE | RECIPES[name] | network(RECIPES[name]["backbone"], tmp_path)
    if "overview" in recipe:
        recipe["overview"] = network(recipe["overview"], tmp_path)["backbone"]
    # The first picture is shrunk. The second is enlarged if the recipe has a `size`.
    large, small = adapter.pooled(recipe, [picture(200, 150), picture(50, 70, 1)], regions())
    result = {view: sketch(vectors) for view, vectors in large.items()}
    result["small"] = sketch(np.concatenate([small["global"], small["things"][:1]]))
    # Vectors are rounded to float16, so the tolerance follows their size.
    spread = float(np.sqrt(np.square(large["things"].astype(float)).mean()))
    check(f"features/{name}", result, abs=1e-3 * spread)


def encoded(image, kind="PNG", orientation=None):
    exif = Image.Exif()
    exif.update({0x0112: orientation} if orientation else {})
    image.save(content := io.BytesIO(), kind, exif=exif)
    return content.getvalue()


@pytest.mark.certifies(
    "segmenter plug-in",
    "features",
    "fit_light",
    *(f"segmenter {kind}" for kind in ("light", "deeplab", "detectron2", "transformers")),
)
def test_decoding():
    photo = picture(60, 40)
    grey = np.asarray(photo.convert("L"))
    clear = Image.merge("RGBA", (*photo.split(), picture(60, 40, 1).convert("L")))
    deep = grey.astype(np.uint16) * 257
    lossless = {
        "plain": adapter.decode(encoded(photo)),
        "turned": adapter.decode(encoded(photo, orientation=6)),
        "not turned": adapter.decode(encoded(photo, orientation=6), upright=False),
        "grey": adapter.decode(encoded(Image.fromarray(grey))),
        "transparent": adapter.decode(encoded(clear)),
        "palette": adapter.decode(encoded(photo.convert("P", dither=Image.Dither.NONE))),
        "16 bits": adapter.decode(encoded(Image.fromarray(deep))),
        "floats": adapter.decode(encoded(Image.fromarray(grey.astype(np.float32) / 255), "TIFF")),
        "large": adapter.decode(encoded(Image.fromarray(np.tile(np.asarray(photo), (2, 25, 1))))),
    }
    lossy = {
        "portrait": adapter.decode(PORTRAIT),
        "large": adapter.decode(encoded(picture(2800, 200), "JPEG")),
        "inks": adapter.decode(encoded(photo.convert("CMYK"), "JPEG")),
    }
    # Builds of libjpeg may differ by a level or two.
    for name, pictures, levels in (("lossless", lossless, 0.5), ("lossy", lossy, 2.5)):
        result = {
            key: {"size": shown.size, "before": shown.info["size"], "pixels": sample(shown, 41)}
            for key, shown in pictures.items()
        }
        check(f"decoding/{name}", result, abs=levels)
