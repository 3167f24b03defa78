"""Draw the figures that show test photos."""

from pathlib import Path

from panocap.report import examples
from panocap.report.canvas import save
from panocap.report.gallery import Shown, Sources, read_gallery


def run(methods: list[Shown], sources: Sources, figures: list[Path]) -> None:
    gallery = read_gallery(methods, sources)
    dense = [example for example in gallery if example.dense]
    for name in sorted({path.stem for path in figures}):
        if name == "boxes_and_masks":
            figure = examples.boxes_and_masks(gallery)
        elif name == "dense_examples":
            figure = examples.disagreements(dense, ("detection", "instance"), "dense test photos")
        elif name == "stuff_examples":
            figure = examples.disagreements(gallery, ("instance", "panoptic"), "test photos")
        else:
            figure = examples.attention(gallery, name.removeprefix("attention_"))
        save(figure, name, figures)
