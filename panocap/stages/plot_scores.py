"""Draw the histogram of per-image CIDEr, and the validation curves."""

from collections import defaultdict
from pathlib import Path

from panocap.evaluation.rows import by_row, cider_table, read_seeds
from panocap.evaluation.tables import read_table
from panocap.report.canvas import save
from panocap.report.charts import History, cider_histogram, validation_curves


def run(
    rows: list[tuple[str, str]], scores: list[Path], histories: list[Path], figures: list[Path]
) -> None:
    """`scores` and `histories` have each row's seeds, row after row, with later stages later."""
    ciders = {}
    curves: dict[str, dict[str, list[History]]] = defaultdict(dict)
    files = by_row(scores, len(rows)), by_row(histories, len(rows))
    for (method, stage), own_scores, own_histories in zip(rows, *files, strict=True):
        ciders[method] = cider_table(read_seeds(own_scores))
        curves[method][stage] = [read_table(path) for path in own_histories]
    save(cider_histogram(ciders), "cider_histogram", figures)
    save(validation_curves(curves), "validation_curves", figures)
