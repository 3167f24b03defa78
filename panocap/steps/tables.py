"""The tables: of scores, of verdicts, and of counts."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from panocap.data.entries import SPLITS, read_captions
from panocap.data.photos import read_subset, skipped_ids
from panocap.data.vocabulary import Vocabulary
from panocap.evaluation.latex import latex, score_samples, tallied_samples
from panocap.evaluation.rows import (
    brief,
    by_row,
    comparison,
    measures,
    read_seeds,
    score_columns,
    with_quoted,
)
from panocap.evaluation.scores import read_measured
from panocap.evaluation.tables import aligned, markdown, write_table
from panocap.evaluation.tallied_rows import brief_tallied, tallied_comparison, tallied_table
from panocap.evaluation.tallies import Tallies
from panocap.io.files import write_text
from panocap.io.formats import Json
from panocap.plan.cautions import Training, on_scoring

_COLUMNS = (
    *("dataset", "claim", "method", "baseline", "stage", "split", "images", "seeds"),
    *("difference", "low", "high", "p", "verdict"),
)
_SHOWN = ["claim", "stage", "split", *_COLUMNS[-5:]]
# Photos, dense photos and words, from Sections 6.1 and 6.3.1 of Cai et al. (2020).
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
    metrics: Sequence[str] = (),
    measured: Sequence[Path] = (),
    seeds: Sequence[int] = (),
    from_nothing: bool = False,
    captions: Path | None = None,
    vocabulary: Path | None = None,
) -> None:
    """`scores` has each row's seeds, row after row, and `measured` has the same for each of the
    plug-in `metrics` in turn. `whole` names a whole public data set.
    """
    columns, cells, samples = score_columns(metrics), [], []
    files = [
        by_row(paths, seeds or len(rows)) for paths in (scores, *by_row(measured, len(metrics)))
    ]
    for (method, stage), own_scores, *own_measured in zip(rows, *files, strict=True):
        runs = read_seeds(own_scores)
        plugins = {
            metric: np.array([read_measured(*pair) for pair in zip(paths, runs, strict=True)])
            for metric, paths in zip(metrics, own_measured, strict=True)
        }
        names = {"dataset": dataset, "method": method, "stage": stage}
        cells.append(names | measures(runs, plugins))
        samples.append(score_samples(runs, plugins))
    unrounded = pd.DataFrame(cells, columns=columns)
    write_table(table, unrounded)
    shown = with_quoted(brief(unrounded, decimals=1), whole, table.stem)
    training = Training(from_nothing, captions, vocabulary) if captions and vocabulary else None
    cautions = [*on_scoring(cells[0]["images"]), *training.cautions()] if training else []
    notes = [f"\nCaution: {caution}\n" for caution in cautions]
    write_text(as_markdown, markdown(shown) + "".join(notes))
    write_text(as_latex, latex(shown, samples))
    print(f"\n{table}\n{aligned(shown)}\n{''.join(notes)}")


def tabulate_tallies(
    dataset: str,
    topic: str,
    rows: list[tuple[str, str]],
    baselines: list[str],
    tallies: list[Path],
    of_baselines: list[Path],
    table: Path,
    as_markdown: Path,
    as_latex: Path,
    seeds: Sequence[int] = (),
) -> None:
    """`tallies` has each row's seeds, row after row, and `of_baselines` a file for each."""
    names = [*rows, *((name, "baseline") for name in baselines)]
    files = [*by_row(tallies, seeds or len(rows)), *([path] for path in of_baselines)]
    cells = [
        ({"dataset": dataset, "method": method, "stage": stage}, list(map(Tallies.read, paths)))
        for (method, stage), paths in zip(names, files, strict=True)
    ]
    write_table(table, unrounded := tallied_table(topic, cells))
    shown = brief_tallied(unrounded, topic)
    write_text(as_markdown, markdown(shown))
    write_text(as_latex, latex(shown, [tallied_samples(runs) for _, runs in cells]))
    # The types of phrase would not fit a terminal.
    print(f"\n{table}\n{aligned(shown[[name for name in shown if ' ' not in name]])}\n")


def compare_methods(
    dataset: str,
    claims: list[Json],
    better: list[Path],
    worse: list[Path],
    table: Path,
    seeds: Sequence[tuple[int, int]] = (),
) -> None:
    """`better` and `worse` have the scores of each claim's seeds, claim after claim.

    A claim with a `measure` has tallies there. Only if there is one does the table get that column.
    """
    sides = (
        by_row(paths, [counts[side] for counts in seeds] or len(claims))
        for side, paths in enumerate((better, worse))
    )
    rows = [
        {"dataset": dataset} | claim | _tested(claim.get("measure"), ours, theirs)
        for claim, ours, theirs in zip(claims, *sides, strict=True)
    ]
    measure = ["measure"] * any("measure" in claim for claim in claims)
    verdicts = pd.DataFrame(rows, columns=[*_COLUMNS, *measure]).fillna({"measure": "CIDEr"})
    write_table(table, verdicts)
    if rows:
        print(f"\n{table}\n{aligned(verdicts[[*_SHOWN, *measure]])}\n")


def _tested(measure: str | None, ours: Sequence[Path], theirs: Sequence[Path]) -> Json:
    if measure is None:
        return comparison(read_seeds(ours), read_seeds(theirs))
    return tallied_comparison(measure, *(list(map(Tallies.read, side)) for side in (ours, theirs)))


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
    table = pd.DataFrame(counts, columns=["count", "here", "paper (all of COCO)"])
    write_table(summary, table)
    print(f"\n{aligned(table)}\n")
