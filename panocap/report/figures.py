"""The paper's figures. A title states the rule that picks its photos, losses as well as wins."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from panocap.data.words import join
from panocap.io.files import replacing
from panocap.io.formats import Json
from panocap.report.gallery import Example
from panocap.report.overlays import lit, show, show_regions, shrunk

# A dollar sign in a caption is not mathematics. Journals refuse the default Type 3 fonts.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 7, "pdf.fonttype": 42})
warnings.filterwarnings("ignore", "Glyph .* missing from font")
# In inches: one column of a two-column paper, and both. So text prints at the size that it is set.
COLUMN, PAGE = 3.25, 6.875
DPI = 240
History = Sequence[Json]
_BINS = 7
_STAGES = {"xe": "Cross-entropy", "scst": "Self-critical"}
_EACH_WAY = 2
_PANELS_ACROSS = 7
_LEGENDS = {
    "boxes": "The most attended boxes are brightest, and orange.",
    "things": "The most attended things are brightest, and orange.",
    "stuff": "The most attended stuff is brightest, and blue.",
    "grid": "The most attended cells of the grid are brightest.",
}


def new_figure(width: float, height: float, title: str = "") -> Any:
    figure = Figure((width, height), layout="constrained")
    if title:
        figure.suptitle(title, wrap=True)
    return figure


def save(figure: Any, name: str, paths: Sequence[Path]) -> None:
    """To each of the paths that is called `name`, in the format of its ending."""
    for path in (path for path in paths if path.stem == name):
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=DPI, metadata=undated)


def cider_histogram(ciders: Mapping[str, np.ndarray]) -> Any:
    """Fig. 5. `ciders` has each method's [seeds, images] scores, x100."""
    figure = new_figure(COLUMN, 2.1)
    axes, width = figure.subplots(), 0.8 / len(ciders)
    most = np.quantile(list(ciders.values()), 0.9)
    # The paper's bins are 50 wide. Higher scores get a multiple of that.
    edges = 50 * max(1, round(most / 50 / _BINS)) * np.arange(_BINS)
    counts = (np.histogram(s, [*edges, np.inf])[0] / len(s) for s in ciders.values())
    bars = [
        axes.bar(np.arange(_BINS) + 0.1 + i * width, heights, width, align="edge")
        for i, heights in enumerate(counts)
    ]
    axes.set_xticks(range(_BINS + 1), [*map(str, edges), "more"])
    axes.set(xlabel="CIDEr of a test photo, at the last stage", ylabel="Photos, mean over seeds")
    _add_legend(figure, dict(zip(ciders, bars, strict=True)))
    return figure


def validation_curves(histories: Mapping[str, Mapping[str, Sequence[History]]]) -> Any:
    """Fig. 6. `histories` has each method's stages, and in them a history for each seed."""
    stages = [stage for stage in _STAGES if any(stage in own for own in histories.values())]
    figure = new_figure(COLUMN, 2.1)
    panels = figure.subplots(1, len(stages), sharey=True, squeeze=False)[0]
    lines = {}
    for axes, stage in zip(panels, stages, strict=True):
        for colour, (method, own) in enumerate(histories.items()):
            for rows in own.get(stage, []):
                ciders = [100 * float(row["val_cider"]) for row in rows]
                epochs = range(1, len(rows) + 1)
                [lines[method]] = axes.plot(epochs, ciders, ".-", c=f"C{colour}", lw=0.8, ms=3)
        axes.set(title=_STAGES[stage], xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    panels[0].set_ylabel("Greedy validation CIDEr, by seed")
    _add_legend(figure, lines)
    return figure


def sweep(measure: str, points: Sequence[tuple[Json, Sequence[float]]]) -> Any:
    """A score against the first setting, with a line for each choice of the others.

    A point is its settings and its score with each seed. The best mean has a ring.
    """
    first, *others = points[0][0]
    values = [settings[first] for settings, _ in points]
    figure = new_figure(COLUMN, 2.1)
    axes = figure.subplots()
    names = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    are_numbers = all(type(value) in (int, float) for value in values)
    places = values if are_numbers else list(map(list(dict.fromkeys(names)).index, names))
    if are_numbers and 0 < 8 * min(values) <= max(values):
        axes.set_xscale("log")

    curves: dict[str, list[tuple[float, Sequence[float]]]] = defaultdict(list)
    for place, (settings, scores) in zip(places, points, strict=True):
        curves[", ".join(f"{key}={settings[key]}" for key in others)].append((place, scores))
    lines, style = {}, "o-" if are_numbers else "o"
    for colour, (label, curve) in enumerate(curves.items()):
        means = sorted((place, fmean(scores)) for place, scores in curve)
        [lines[label]] = axes.plot(*zip(*means, strict=True), style, c=f"C{colour}", lw=1, ms=3)
        seeds = [(place, score) for place, scores in curve for score in scores]
        axes.scatter(*zip(*seeds, strict=True), s=4, c=f"C{colour}", alpha=0.5, linewidths=0)
    means = [(place, fmean(scores)) for place, (_, scores) in zip(places, points, strict=True)]
    axes.plot(*max(means, key=lambda mean: mean[1]), "ko", ms=8, fillstyle="none", mew=0.8)

    ticks = dict(zip(places, names, strict=True))
    slant = {"rotation": 30, "ha": "right"} if len("  ".join(ticks.values())) > 45 else {}
    axes.set_xticks(list(ticks), ticks.values(), **slant)
    axes.minorticks_off()
    axes.margins(0.08)
    axes.set(xlabel=first, ylabel=measure)
    if others:
        _add_legend(figure, lines)
    return figure


def _add_legend(figure: Any, marks: Mapping[str, Any]) -> None:
    """Below the chart, which keeps its size however many methods there are."""
    labels = [fill(label, 48) for label in marks]
    across = 2 if max(map(len, labels)) <= 20 else 1
    rows = math.ceil(sum(1 + label.count("\n") for label in labels) / across)
    figure.set_figheight(figure.get_figheight() + 0.15 * rows)
    figure.legend(marks.values(), labels, loc="outside lower center", ncols=across, frameon=False)


def of_examples(name: str, gallery: Sequence[Example]) -> Any:
    """The figure of photos that has this file name."""
    if name == "boxes_and_masks":
        return boxes_and_masks(gallery)
    if name == "dense_examples":
        dense = [example for example in gallery if example.dense]
        return disagreements(dense, ("detection", "instance"), "dense test photos")
    if name == "stuff_examples":
        return disagreements(gallery, ("instance", "panoptic"), "test photos")
    return attention(gallery, name.removeprefix("attention_"))


def boxes_and_masks(examples: Sequence[Example]) -> Any:
    """Fig. 2."""
    example = min(examples, key=lambda e: (not e.dense, abs(len(e.things) - 4)))
    title = f"Photo {example.photo.id}: the one with nearest to four things, dense ones first"
    figure, picture = new_figure(PAGE, 2.2, title), shrunk(example.photo.load())
    panels = {"Boxes": example.things, "Things": example.things, "Stuff": example.stuff}
    for axes, (name, regions) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        show_regions(axes, picture, regions, boxes=name == "Boxes")
        axes.set_title(name)
    return figure


def disagreements(examples: Sequence[Example], keys: tuple[str, str], among: str) -> Any:
    """Fig. 7 and 8: where the second method gains most over the first, and where it loses most."""

    def gain(example: Example) -> float:
        return example.captions[keys[1]].cider - example.captions[keys[0]].cider

    ranked = sorted(examples, key=gain)
    chosen = [e for e in ranked[::-1] if gain(e) > 0][:_EACH_WAY]
    chosen += [e for e in ranked if gain(e) < 0][:_EACH_WAY]
    title = f"The lower method's largest gains and losses in CIDEr, of {len(examples):,} {among}"
    if not chosen:
        return new_figure(
            PAGE, 0.5, f"The two methods score alike on all {len(examples):,} {among}"
        )
    figure = new_figure(PAGE, 4.8, title)
    # Text has rows of its own: the layout does not make room for it beside photos of any shape.
    panels = figure.subplots(5, len(chosen), squeeze=False, height_ratios=[1, 12, 4, 12, 4])
    for column, example in zip(panels.T, chosen, strict=True):
        picture = shrunk(example.photo.load())
        _write(column[0], f"Photo {example.photo.id}: {gain(example):+.0f}")
        for key, axes, below in zip(keys, column[1::2], column[2::2], strict=True):
            caption = example.captions[key]
            regions = [r for view in caption.weights for r in example.regions(view, caption.method)]
            show_regions(axes, picture, regions, boxes="boxes" in caption.weights)
            _write(below, f"{caption.method.name} ({caption.cider:.0f}): {join(caption.words)}")
    return figure


def _write(axes: Any, text: str) -> None:
    axes.text(0.5, 1, fill(text, 31), ha="center", va="top", in_layout=False)
    axes.set_axis_off()


def attention(examples: Sequence[Example], key: str) -> Any:
    """A panel for each word, on the photos at the upper and the lower quartile of CIDEr."""
    # With one region, the attention is the same for every word.
    varied = [e for e in examples if sum(w.shape[-1] for w in e.captions[key].weights.values()) > 1]
    ranked = sorted(varied or examples, key=lambda example: example.captions[key].cider)
    chosen = {"upper": ranked[3 * len(ranked) // 4], "lower": ranked[len(ranked) // 4]}
    rows = [math.ceil((1 + len(e.captions[key].words)) / _PANELS_ACROSS) for e in chosen.values()]
    figure = new_figure(PAGE, 0.5 + 0.98 * sum(rows))
    notes = [_LEGENDS[view] for view in ranked[0].captions[key].weights]
    if len(ranked) < len(examples):
        notes.append(f"Of the {len(ranked):,} photos with several regions.")
    figure.supxlabel(" ".join(notes), size="small")
    parts = figure.subfigures(2, 1, height_ratios=[count + 0.2 for count in rows])
    for part, count, (quartile, example) in zip(parts, rows, chosen.items(), strict=True):
        caption, picture = example.captions[key], shrunk(example.photo.load())
        about = (
            f"photo {example.photo.id}, at the {quartile} quartile of CIDEr ({caption.cider:.0f})"
        )
        part.suptitle(f"{caption.method.name}: {about}")
        show(part.add_subplot(count, _PANELS_ACROSS, 1), picture)
        heads = [(v, example.regions(v, caption.method), w) for v, w in caption.weights.items()]
        panels = zip(caption.words, lit(picture, len(caption.words), heads), strict=True)
        for place, (word, pixels) in enumerate(panels, 2):
            show(part.add_subplot(count, _PANELS_ACROSS, place, title=word), pixels)
    return figure
