"""The paper's two charts, per-image CIDEr (Fig. 5) and validation curves (Fig. 6), and how any
figure is made and saved.
"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from panocap.io.files import replacing
from panocap.io.formats import Json

# A dollar sign in a caption is not mathematics. Journals refuse the default Type 3 fonts.
matplotlib.rcParams.update({"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42})
warnings.filterwarnings("ignore", "Glyph .* missing from font")
History = Sequence[Json]
_BINS = 7
_STAGES = {"xe": "Cross-entropy", "scst": "Self-critical"}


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
            figure.savefig(partial, format=path.suffix[1:], dpi=130, metadata=undated)


def cider_histogram(ciders: Mapping[str, np.ndarray]) -> Any:
    """`ciders` has each method's [seeds, images] scores, x100."""
    figure = new_figure(8, 3.6, "CIDEr of each test photo, at each method's last stage")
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
