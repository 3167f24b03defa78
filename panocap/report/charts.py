"""The paper's two charts: per-image CIDEr (Fig. 5), and validation curves (Fig. 6)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from panocap.formats import Json
from panocap.report.canvas import new_figure

History = Sequence[Json]
_EDGES = (0, 50, 100, 150, 200, 250, 300, np.inf)
_STAGES = {"xe": "Cross-entropy", "scst": "Self-critical"}


def cider_histogram(ciders: Mapping[str, np.ndarray]) -> Any:
    """`ciders` has each method's [seeds, images] scores, x100."""
    figure = new_figure(8, 3.6, "CIDEr of each test photo, at each method's last stage")
    axes, width = figure.subplots(), 0.8 / len(ciders)
    places = np.arange(len(_EDGES) - 1)
    bars = [
        axes.bar(places - 0.4 + (i + 0.5) * width, np.histogram(s, _EDGES)[0] / len(s), width)
        for i, s in enumerate(ciders.values())
    ]
    axes.set_xticks(places, [*(f"{low} to {low + 50}" for low in _EDGES[:-2]), "over 300"])
    axes.set(xlabel="CIDEr", ylabel="Photos, mean over seeds")
    figure.legend(bars, list(ciders), loc="outside right center", frameon=False)
    return figure


def validation_curves(histories: Mapping[str, Mapping[str, Sequence[History]]]) -> Any:
    """`histories` has each method's stages, and in them a history for each seed."""
    stages = [stage for stage in _STAGES if any(stage in own for own in histories.values())]
    figure = new_figure(
        4.5 + 2.5 * len(stages), 3.6, "Validation CIDEr of greedy captions: a line per seed"
    )
    panels = figure.subplots(1, len(stages), sharey=True, squeeze=False)[0]
    lines = {}
    for axes, stage in zip(panels, stages, strict=True):
        for colour, (method, own) in enumerate(histories.items()):
            for rows in own.get(stage, []):
                ciders = [100 * float(row["val_cider"]) for row in rows]
                epochs = range(1, len(rows) + 1)
                [lines[method]] = axes.plot(epochs, ciders, ".-", color=f"C{colour}", linewidth=1)
        axes.set(title=_STAGES[stage], xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[0].set_ylabel("CIDEr")
    figure.legend(lines.values(), list(lines), loc="outside right center", frameon=False)
    return figure
