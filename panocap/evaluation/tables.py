"""Tables of scores, as CSV and for the terminal."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from panocap.evaluation.scores import METRICS, Scores
from panocap.files import write_text
from panocap.formats import Json
from panocap.metrics.endings import cut_off_share


def measures(seeds: Sequence[Scores]) -> Json:
    """A row's figures, x100 and averaged over seeds. What was not computed is empty."""
    row: Json = {"images": len(seeds[0].images), **dict.fromkeys(METRICS, ""), "cut_off": ""}
    if row["images"]:
        row |= {m: f"{100 * fmean(seed.corpus[m] for seed in seeds):.2f}" for m in METRICS}
        captions = [image["caption"].split() for seed in seeds for image in seed.images]
        row["cut_off"] = f"{100 * cut_off_share(captions):.2f}"
    return row | {"seeds": len(seeds)}


def write_table(path: Path, rows: Sequence[Json]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(_as_text, row.values()) for row in rows)
    write_text(path, text.getvalue())


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from taking a method's name for a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky else cell


def aligned(rows: Sequence[Json]) -> str:
    """The rows under their keys, with numbers to the right."""
    columns = []
    for key in rows[0]:
        cells = [str(row[key]) for row in rows]
        width = max(map(len, (key, *cells)))
        numeric = all(cell[:1] in "0123456789" for cell in cells)
        columns.append(
            [cell.rjust(width) if numeric else cell.ljust(width) for cell in (key, *cells)]
        )
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
