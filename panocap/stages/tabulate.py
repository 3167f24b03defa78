"""Gather scores into a table with a row per method and training stage, and print it."""

from pathlib import Path

from panocap.evaluation.quoted import quoted
from panocap.evaluation.rows import brief, by_row, measures, read_seeds, to_hundredths
from panocap.evaluation.tables import aligned, latex, markdown, write_table
from panocap.files import write_text


def run(
    dataset: str,
    whole: str | None,
    rows: list[tuple[str, str]],
    scores: list[Path],
    table: Path,
    as_markdown: Path,
    as_latex: Path,
) -> None:
    """`scores` has each row's seeds, row after row. `whole` names a whole public data set."""
    cells = [
        {"dataset": dataset, "method": method, "stage": stage} | measures(read_seeds(seeds))
        for (method, stage), seeds in zip(rows, by_row(scores, len(rows)), strict=True)
    ]
    write_table(table, [to_hundredths(row) for row in cells])
    shown = [{"dataset": dataset} | brief(row, decimals=1) for row in cells]
    shown += quoted(whole, table.stem, shown)
    write_text(as_markdown, markdown(shown))
    write_text(as_latex, latex(shown))
    print(f"\n{table}\n{aligned(shown)}\n")
