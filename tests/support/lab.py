"""A plug-in of each kind. Those that compute note each piece of work in `work.txt`."""

from pathlib import Path

import numpy as np
import torch

from panocap import extend


def note(work):
    with Path("work.txt").open("a") as file:
        file.write(f"{work}\n")


def is_a_check(height, width):
    """The workflow first tries each network on a portrait, which is larger than our photos."""
    return max(height, width) > 200


class Bright:
    """A thing in the bright pixels, and sky in the others."""

    class Settings(extend.Settings):
        level: int = 128

    def __init__(self, settings, hardware):
        self.level = settings.level

    def __call__(self, picture):
        if not is_a_check(*picture.size):
            note("segment")
        bright = np.asarray(picture.convert("L")) > self.level
        found = [("lamp", "things", bright), ("clouds", "stuff", ~bright)]
        return [extend.Region.from_pixels(*region) for region in found]


class Patches(torch.nn.Conv2d):
    def __init__(self, settings, hardware):
        super().__init__(3, 8, 16, 16)
        self.stride = 16

    def forward(self, pixels):
        if not is_a_check(*pixels.shape[2:]):
            note("\n".join(["backbone"] * len(pixels)))
        return torch.conv2d(pixels, self.weight, self.bias, self.stride)


class Listed(extend.Source):
    """Lines of a photo's name, its split and its caption."""

    class Settings(extend.Settings):
        separator: str = " "

    def read(self, path, finder, data):
        for line in path.read_text().splitlines():
            name, split, caption = line.split(self.settings.separator, 2)
            yield extend.Entry(name, name, split, [caption], [])


class Length:
    class Settings(extend.Settings):
        unit: float

    def __init__(self, settings):
        self.unit = settings.unit

    def __call__(self, captions, references):
        return [len(caption.split()) / self.unit for caption in captions]
