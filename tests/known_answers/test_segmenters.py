"""Each segmenter finds the regions that the released code found, and `light` is fitted alike."""

import math

import pytest
import torch
from pycocotools import mask as coco_mask
from safetensors.numpy import load_file

from tests.known_answers import adapter
from tests.known_answers.answers import (
    assert_close,
    assert_same_weights,
    check,
    cover,
    known,
    sample,
)
from tests.known_answers.inputs import PORTRAIT, picture, seeded, small_transformer
from tests.support.makers import panoptic_model
from tests.support.weights import deeplab_weights, detectron2_weights


def check_regions(name, settings, pictures, kinds, tolerance=0.01):
    """A few pixels may change sides on another CPU, so masks are compared by their coarse cover."""
    result = {}
    for number, regions in enumerate(adapter.segment(settings, pictures)):
        # A speck of stuff may be missing there altogether.
        visible = [r for r in regions if r["kind"] == "things" or coco_mask.area(r["mask"]) >= 20]
        for index, region in enumerate(visible):
            result[f"photo {number}, region {index}"] = {
                **{key: region[key] for key in ("label", "kind")},
                "size": region["mask"]["size"],
                # Scaled so that 0.01 is 0.001 of a score, 2 pixels, and 5% of an area.
                "score": 10 * region["score"],
                "box": [side / 200 for side in region["box"]],
                "area": math.log(coco_mask.area(region["mask"]) + 20) / 5,
                "cover": cover(coco_mask.decode(region["mask"])),
            }
    assert {region["kind"] for region in result.values()} == set(kinds.split())
    check(f"regions/{name}", result, abs=tolerance)
    return {region["label"] for region in result.values()}


@pytest.mark.slow
@pytest.mark.certifies("segmenter light")
@pytest.mark.parametrize("parts", [0, 14])
def test_light(parts):
    settings = {
        **{"kind": "light", "detector": "facebook/detr-resnet-50", "detector_size": 320},
        **{"encoder": "facebook/dinov2-small", "encoder_size": 224, "heads": "shipped"},
        **{"parts": parts, "min_score": 0.6, "nms": 0.5, "max_things": 100},
    }
    portrait = adapter.decode(PORTRAIT)
    twins = portrait.crop((0, 0, 2 * portrait.width, portrait.height))  # Two persons are a group.
    twins.paste(portrait.rotate(10), (portrait.width, 0))
    labels = check_regions(f"light-{parts}-parts", settings, [portrait, twins], "things stuff")
    assert "person" in labels and ("part" in labels) == bool(parts)


@pytest.mark.certifies("segmenter deeplab")
def test_deeplab(tmp_path):
    weights = deeplab_weights(adapter.deeplab_shapes())
    for name in weights:  # Or the same few classes would win everywhere, whatever the photo.
        if "aspp" in name and name.endswith("weight"):
            weights[name] -= weights[name].mean(1, keepdim=True)
    torch.save(weights, tmp_path / "weights.pth")
    settings = {"kind": "deeplab", "weights": str(tmp_path / "weights.pth"), "long_side": 97}
    assert len(check_regions("deeplab", settings, [picture(120, 80)], "stuff")) > 2


@pytest.mark.slow
@pytest.mark.certifies("segmenter detectron2")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "kinds"), [("mask_rcnn", "things"), ("panoptic_fpn", "things stuff")]
)
def test_detectron2(name, kinds, tmp_path):
    settings = adapter.default("segmenters", name) | {
        "min_score": 0.6,
        "nms": 0.5,
        "max_things": 12,
    }
    settings["weights"] = detectron2_weights(tmp_path, name)
    # A photo is enlarged to 1,333 pixels, so a narrow one is quickest.
    check_regions(name, settings, [picture(320, 80)], kinds)


@pytest.mark.certifies("segmenter transformers")
@pytest.mark.parametrize("family", ["eomt", "mask2former"])
def test_a_panoptic_transformer(family, tmp_path, monkeypatch):
    """Each family's answer is a file of its own, so that one can be recorded again alone."""
    import transformers

    folder = panoptic_model(tmp_path, family)
    model = seeded(transformers.AutoModelForUniversalSegmentation.from_pretrained(folder))
    model.save_pretrained(folder)
    forward = type(model).forward

    def confident(self, *arguments, **options):
        """An untrained network's queries all cover one area, and post-processing would drop them.

        So each gets a class and a band of the photo, and the network's output roughens both.
        """
        output = forward(self, *arguments, **options)
        classes, masks = output.class_queries_logits, output.masks_queries_logits
        classes[:, range(6), [0, 119, 14, 119, 80, 0]] += torch.tensor([9, 8, 7, 10, 8, 3])
        across = torch.linspace(0, 6, masks.shape[3]) - torch.arange(0.5, 6)[:, None, None]
        rough = (masks - masks.mean((2, 3), True)) / masks.std((2, 3), keepdim=True)
        output.masks_queries_logits = 4 - 10 * across.abs() + rough
        return output

    monkeypatch.setattr(type(model), "forward", confident)
    if family == "mask2former":  # The published size, which panocap replaces by the authors'.
        size = {"height": 384, "width": 384}
        transformers.Mask2FormerImageProcessor(size=size).save_pretrained(folder)
    settings = {"kind": "transformers", "weights": folder, "min_score": 0.5, "max_things": 2}
    pictures = [picture(160, 40), picture(90, 20, 1)]
    # Mask2Former rounds its masks inside the network, which enlarges the CPUs' differences.
    tolerance = 0.04 if family == "mask2former" else 0.01
    check_regions(family, settings, pictures, "things stuff", tolerance)


@pytest.mark.certifies("fit_light")
def test_fitting_the_heads_of_light(tmp_path):
    encoder = small_transformer(tmp_path / "encoder", "Dinov2")
    archives = adapter.generate_coco(tmp_path, train=8, val=2, test=2)
    settings, heads = {"epochs": 2, "max_photos": 7}, tmp_path / "heads.safetensors"
    quality = adapter.fit_light(archives, encoder, 128, settings, heads)
    # The batch norms' running statistics differ too much between CPUs. The quality covers them.
    weights = {name: sample(t, 24) for name, t in load_file(heads).items() if "running" not in name}
    answer = known("fit_light", {"quality": quality, "weights": weights})
    assert_close(quality, answer["quality"], abs=4e-3)
    assert_same_weights(weights, answer["weights"], gap=7e-4)  # They are stored in float16.
