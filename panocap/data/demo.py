"""The demo's scenes: overlapping coloured shapes on textured ground and sky, with captions."""

import math
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 160, 128
_COLOURS = {
    "red": (220, 30, 30),
    "blue": (30, 60, 230),
    "yellow": (245, 220, 30),
    "purple": (150, 40, 190),
    "black": (20, 20, 20),
}
# A regular polygon's corners, and the radius of every other one.
SHAPES = {"ball": (24, 1.0), "box": (4, 1.0), "star": (10, 0.5)}
# COCO-Stuff's id, a colour, and the size of the texture's grain across and down.
_GROUNDS = {
    "grass": (124, (60, 150, 60), (1, 6)),
    "sand": (154, (215, 190, 140), (1, 1)),
    "water": (155, (50, 140, 170), (16, 2)),
    "road": (149, (105, 105, 110), (3, 3)),
}
_SKIES = {"clear": (157, (150, 200, 250), (64, 64)), "cloudy": (106, (190, 190, 195), (24, 12))}
_SENTENCES = (
    "{things} on the {ground}",
    "{things} on the {ground} under a {sky} sky",
    "there is {things} on the {ground}",
    "{things} under a {sky} sky",
    "a picture of {things} on the {ground}",
    "{things} lying on the {ground} on a {sky} day",
    "the {ground} with {things} on it",
)


@dataclass(frozen=True)
class Scene:
    picture: Image.Image
    things: list[tuple[str, list[float], np.ndarray]]  # Shape, x-y-width-height box, visible mask.
    stuff: dict[int, np.ndarray]
    captions: list[str]


def draw_scene(seed: int) -> Scene:
    chance = random.Random(seed)
    ground, sky = chance.choice(list(_GROUNDS)), chance.choice(list(_SKIES))
    below = np.arange(HEIGHT)[:, None].repeat(WIDTH, 1) >= chance.randint(35, 60)
    pixels = np.zeros((HEIGHT, WIDTH, 3))
    stuff = {}
    for (id, colour, grain), area in ((_GROUNDS[ground], below), (_SKIES[sky], ~below)):
        pixels[area] = _texture(colour, grain, chance)[area]
        stuff[id] = area

    things: list[tuple[str, list[float], np.ndarray]] = []
    names = []
    x, y = chance.uniform(40, WIDTH - 40), chance.uniform(60, HEIGHT - 35)
    for index, name in enumerate(chance.sample(list(_COLOURS), chance.choice([1, 2, 2]))):
        shape = chance.choice(list(SHAPES))
        mask = _outline(shape, x, y, 34 - 6 * index, chance.uniform(-0.2, 0.2))
        pixels[mask] = _COLOURS[name]
        for behind in (*stuff.values(), *(visible for _, _, visible in things)):
            behind &= ~mask
        left, top, right, bottom = Image.fromarray(mask).getbbox() or (0, 0, 0, 0)
        things.append((shape, [left, top, right - left, bottom - top], mask))
        names.append(f"a {name} {shape}")
        x += math.copysign(chance.choice([12, 55]), WIDTH / 2 - x)  # On top of it, or beside it.

    captions = [
        sentence.format(things=" and ".join(names), ground=ground, sky=sky).capitalize() + "."
        for sentence in chance.sample(_SENTENCES, 5)
    ]
    return Scene(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), things, stuff, captions)


def _texture(colour: tuple[int, ...], grain: tuple[int, int], chance: random.Random) -> np.ndarray:
    size = WIDTH // grain[0], HEIGHT // grain[1]
    noise = Image.frombytes("L", size, chance.randbytes(size[0] * size[1]))
    smooth = np.asarray(noise.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC), float)
    return np.array(colour) + (smooth[..., None] - 128) / 4


def _outline(shape: str, x: float, y: float, radius: float, tilt: float) -> np.ndarray:
    corners, inner = SHAPES[shape]
    points = []
    for corner in range(corners):
        angle = tilt + 2 * math.pi * (corner + 0.5) / corners
        reach = radius * (inner if corner % 2 else 1)
        points.append((x + reach * math.cos(angle), y + reach * math.sin(angle)))
    canvas = Image.new("1", (WIDTH, HEIGHT))
    ImageDraw.Draw(canvas).polygon(points, fill=1)
    return np.array(canvas)
