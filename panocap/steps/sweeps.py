"""Choosing among the points of a sweep. No test score is read for it."""

import shutil
from pathlib import Path

from panocap.evaluation.tables import aligned, read_table, write_table
from panocap.io.files import replacing
from panocap.io.formats import Json


def choose(
    rows: list[Json], seeds: list[int], scores: list[Path], table: Path, figures: list[Path]
) -> None:
    """`scores` has each row's seeds on validation, row after row, with later stages later.

    At each stage the best mean CIDEr is chosen, and of equals the first. The last stage is drawn.
    """
    import pandas as pd

    from panocap.evaluation.rows import by_row, read_seeds
    from panocap.report.figures import save, sweep

    ciders = [[100 * s.corpus["CIDEr"] for s in read_seeds(own)] for own in by_row(scores, seeds)]
    settings = [dict(row.pop("settings")) for row in rows]
    cells = pd.DataFrame(rows).join(pd.DataFrame(settings, dtype=object).map(str))
    cells["seeds"], by_seed = seeds, pd.DataFrame(ciders)
    cells["validation CIDEr"], cells["sd"] = by_seed.mean(axis=1), by_seed.std(axis=1)
    best = cells.groupby("stage")["validation CIDEr"].idxmax()
    cells["chosen"] = ["yes" * (row in best.to_list()) for row in cells.index]
    write_table(table, cells := cells.round(2))
    stage = rows[-1]["stage"]
    points = [(settings[row], ciders[row]) for row in cells.index[cells["stage"] == stage]]
    save(sweep(f"Validation CIDEr, {stage}", points), figures[0].stem, figures)
    print(f"\n{table}\n{aligned(cells.drop(columns='key'))}\n")


def take_chosen(objective: str, table: Path, candidates: list[Path], chosen: Path) -> None:
    """`candidates` has the same file of each point, in the table's order."""
    marks = [row["chosen"] for row in read_table(table) if row["stage"] == objective]
    with replacing(chosen) as partial:
        shutil.copyfile(candidates[marks.index("yes")], partial)
