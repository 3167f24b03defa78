"""The figures, and the page that shows everything."""

import platform
from collections import defaultdict
from html import escape
from importlib.metadata import distributions
from pathlib import Path

import pandas as pd
import yaml

from panocap.evaluation.rows import brief, by_row, cider_table, read_seeds, with_quoted
from panocap.evaluation.tables import read_table
from panocap.io.files import replacing
from panocap.io.formats import Json
from panocap.report import examples, page, viewer
from panocap.report.charts import History, cider_histogram, save, validation_curves
from panocap.report.gallery import Shown, Sources, read_gallery

_MOST_BYTES = 19_000_000
_LIBRARIES = (
    "panocap",
    "snakemake",
    "torch",
    "torchvision",
    "transformers",
    "timm",
    "detectron2",
    "zarr",
    "pycocoevalcap",
)
_TITLES = {"table1": "Table 1: the test split", "table3": "Table 3: its dense photos"}


def plot_scores(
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


def draw_examples(methods: list[Shown], sources: Sources, figures: list[Path]) -> None:
    gallery = read_gallery(methods, sources)
    dense = [example for example in gallery if example.dense]
    for name in sorted({path.stem for path in figures}):
        if name == "boxes_and_masks":
            figure = examples.boxes_and_masks(gallery)
        elif name == "dense_examples":
            figure = examples.disagreements(dense, ("detection", "instance"), "dense test photos")
        elif name == "stuff_examples":
            figure = examples.disagreements(gallery, ("instance", "panoptic"), "test photos")
        else:
            figure = examples.attention(gallery, name.removeprefix("attention_"))
        save(figure, name, figures)


def write_report(
    methods: list[Shown],
    whole: str | None,
    settings: Json,
    sources: Sources,
    comparisons: Path,
    tables: list[Path],
    figures: list[Path],
    benchmarks: Path,
    report: Path,
) -> None:
    parts = [viewer.start(f"panocap on {settings['name']}"), _verdicts(read_table(comparisons))]
    for path in tables:
        rows = brief(pd.DataFrame(read_table(path)), decimals=2).drop(columns="dataset")
        parts += [
            f"<h2>{_TITLES[path.stem]}</h2>",
            page.table(with_quoted(rows, whole, path.stem).to_dict("records")),
        ]
    parts += [
        "<p>Scores are x100. ± is the standard deviation over seeds, and the interval is CIDEr's "
        "over resampled photos. CIDEr does not compare between the two tables.</p>",
        "<h2>Figures</h2>",
        *(page.chart(path) for path in figures if path.suffix == ".png"),
        "<h2>Cost, settings and versions</h2>",
        page.table(page.costs(benchmarks)),
        f"<p>{escape(_versions())}</p><details><summary>Settings</summary>",
        f"<pre>{escape(yaml.safe_dump(settings, allow_unicode=True))}</pre></details>",
    ]
    gallery = read_gallery(methods, sources)
    cards = list(page.cards(gallery, _MOST_BYTES - sum(map(len, parts))))
    parts += [
        f"<h2>Test photos</h2><p>{len(cards):,} of {len(gallery):,}, with the first seed.</p>",
        *(viewer.HINT, page.controls(methods), "<main>", *cards, viewer.END),
    ]
    with replacing(report) as partial:
        partial.write_text("".join(parts), encoding="utf-8", errors="replace")


def _verdicts(rows: list[Json]) -> str:
    if not rows:
        return ""
    seeds = int(rows[0]["seeds"])
    covers = f"photos and the {seeds} seeds" if seeds > 1 else "photos alone: there is one seed"
    keys = ("claim", "stage", "split", "verdict", "difference", "low", "high", "p", "images")
    shown = [{key: row[key] for key in (*keys, "method", "baseline")} for row in rows]
    return (
        f"<h2>Verdicts</h2><p>The difference in CIDEr, with a 95% interval over the {covers}. "
        "Where there is no difference, up to one row in twenty still finds one.</p>"
    ) + page.table(shown)


def _versions() -> str:
    installed = {str(found.name).lower(): found.version for found in distributions()}
    names = [f"{name} {installed[name]}" for name in _LIBRARIES if name in installed]
    return ", ".join([f"Python {platform.python_version()}", *names])
