"""Test each claim that one method beats another, and print the verdicts."""

from pathlib import Path

from panocap.evaluation.rows import by_row, comparison, read_seeds
from panocap.evaluation.tables import aligned, write_table
from panocap.formats import Json

_COLUMNS = (
    *("dataset", "claim", "method", "baseline", "stage", "split", "images", "seeds"),
    *("difference", "low", "high", "p", "verdict"),
)
_SHOWN = ("claim", "stage", "split", *_COLUMNS[-5:])


def run(
    dataset: str, claims: list[Json], better: list[Path], worse: list[Path], table: Path
) -> None:
    """`better` and `worse` have the scores of each claim's seeds, claim after claim."""
    rows, sides = [], (by_row(better, len(claims)), by_row(worse, len(claims)))
    for claim, ours, theirs in zip(claims, *sides, strict=True):
        cells = claim | comparison(read_seeds(ours), read_seeds(theirs))
        rows.append({key: cells.get(key, dataset) for key in _COLUMNS})
    write_table(table, rows, _COLUMNS)
    if rows:
        print(f"\n{table}\n{aligned([{key: row[key] for key in _SHOWN} for row in rows])}\n")
