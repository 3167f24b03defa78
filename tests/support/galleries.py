"""A gallery of test photos, as the figures and the report get it."""

import numpy as np

from panocap.data.photos import probe
from panocap.report.gallery import Caption, Example, Shown
from tests.support.makers import encoded, picture, rectangle

LEFT, RIGHT = rectangle((0, 0, 32, 48), "left"), rectangle((32, 0, 64, 48), "right")
# The first word attends to the left half of the photo, and the second to the right half.
WEIGHTS = {"things": np.array([[1.0, 0.0], [0.25, 0.75]])}


def gallery(folder, ciders, text="cat"):
    """The methods, and a photo for each of their `ciders`. `text` stands for all users' text."""
    methods = [Shown(key, f"{key} {text}", "xe", None) for key in ciders]
    (folder / "photo.jpg").write_bytes(encoded(picture()))
    examples = []
    for number, scores in enumerate(zip(*ciders.values(), strict=True)):
        photo = probe(f"{text}{number}", str(folder), "photo.jpg", True)
        captions = {
            method.key: Caption(method, ["a", text], cider, WEIGHTS)
            for method, cider in zip(methods, scores, strict=True)
        }
        examples.append(Example(photo, number % 2 == 1, [text], [LEFT, RIGHT], [], captions))
    return methods, examples
