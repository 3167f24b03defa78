"""The tables: of scores, of verdicts, and of counts."""

from collections import Counter
from pathlib import Path

from panocap.data.entries import SPLITS, read_captions
from panocap.data.photos import skipped_ids
from panocap.data.vocabulary import Vocabulary
from panocap.evaluation.quoted import quoted
from panocap.evaluation.rows import brief, by_row, comparison, measures, read_seeds, to_hundredths
from panocap.evaluation.scores import read_subset
from panocap.evaluation.tables import aligned, latex, markdown, write_table
from panocap.io.files import write_text
from panocap.io.formats import Json

_COLUMNS = (
    *("dataset", "claim", "method", "baseline", "stage", "split", "images", "seeds"),
    *("difference", "low", "high", "p", "verdict"),
)
_SHOWN = ("claim", "stage", "split", *_COLUMNS[-5:])
# Quoted from Sections 6.1 and 6.3.1.
_PAPER = {"train": (113287, 12967), "val": (5000, 570), "test": (5000, 608)}
_PAPER_WORDS = 9587


def tabulate(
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


def compare_methods(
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


def summarise(images: Path, captions: Path, vocabulary: Path, dense: Path, summary: Path) -> None:
    splits = {entry.id: entry.split for entry in read_captions(captions)}
    chosen = read_subset(dense)
    photos, crowded = Counter(splits.values()), Counter(map(splits.get, chosen["ids"]))
    counts = [
        *((f"{split} photos", photos[split], _PAPER[split][0]) for split in SPLITS),
        *(
            (f"dense {split} photos, by {chosen['boxes']} boxes", crowded[split], _PAPER[split][1])
            for split in SPLITS
        ),
        ("words", len(Vocabulary.read(vocabulary).words), _PAPER_WORDS),
        ("photos left out", len(skipped_ids(images)), ""),
    ]
    columns = ("count", "here", "paper (all of COCO)")
    rows = [dict(zip(columns, row, strict=True)) for row in counts]
    write_table(summary, rows)
    print(f"\n{aligned(rows)}\n")
