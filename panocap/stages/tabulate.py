"""Gather scores into a table with a row per method and training stage, and print it."""

from pathlib import Path

from panocap.evaluation.scores import Scores
from panocap.evaluation.tables import aligned, measures, write_table


def run(dataset: str, rows: list[tuple[str, str]], scores: list[Path], table: Path) -> None:
    """`scores` has each row's seeds, row after row."""
    seeds = len(scores) // len(rows)
    cells = [
        {"dataset": dataset, "method": method, "stage": stage}
        | measures([Scores.read(path) for path in scores[row * seeds :][:seeds]])
        for row, (method, stage) in enumerate(rows)
    ]
    write_table(table, cells)
    print(f"\n{table}\n{aligned(cells)}\n")
