"""Draw the histogram of per-image CIDEr, and the validation curves."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from panocap.evaluation.scores import Scores
from panocap.evaluation.tables import read_table
from panocap.report.canvas import save
from panocap.report.charts import History, cider_histogram, validation_curves


def run(
    rows: list[tuple[str, str]], scores: list[Path], histories: list[Path], figures: list[Path]
) -> None:
    """`scores` and `histories` have each row's seeds, row after row, with later stages later."""
    seeds, ciders = len(scores) // len(rows), {}
    curves: dict[str, dict[str, list[History]]] = defaultdict(dict)
    for row, (method, stage) in enumerate(rows):
        own = slice(row * seeds, (row + 1) * seeds)
        ciders[method] = np.array([list(Scores.read(p).ciders().values()) for p in scores[own]])
        curves[method][stage] = [read_table(path) for path in histories[own]]
    save(cider_histogram(ciders), "cider_histogram", figures)
    save(validation_curves(curves), "validation_curves", figures)
