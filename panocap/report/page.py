"""The parts of the report: tables, figures, costs and the gallery."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from csv import DictReader
from html import escape
from pathlib import Path

from PIL import Image

from panocap.data.entries import hash_fraction
from panocap.evaluation.tables import alignments
from panocap.io.formats import Json
from panocap.report import viewer
from panocap.report.gallery import Example, Shown

_PHOTO_SIDE = 360


def table(rows: Sequence[Json]) -> str:
    styles = [' class="number"' * (side == "right") for side in alignments(rows)]

    def line(tag: str, cells: Sequence[object]) -> str:
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{escape(str(c))}</{tag}>" for style, c in pairs)

    lines = "\n".join([line("th", list(rows[0])), *(line("td", [*r.values()]) for r in rows)])
    return f'<div class="table" tabindex="0"><table>{lines}</table></div>\n'


def chart(path: Path) -> str:
    with Image.open(path) as picture:
        source = viewer.inline(picture.convert("RGB"), "webp", quality=85)
    return f'<img class="chart" alt="{escape(path.stem.replace("_", " "))}" src="{source}">\n'


def costs(benchmarks: Path) -> list[Json]:
    """Each rule's time and memory, from the records that Snakemake keeps of its jobs."""
    jobs: dict[str, list[Json]] = defaultdict(list)
    for path in sorted(benchmarks.rglob("*.tsv"), key=lambda path: path.stat().st_mtime):
        rule = path.relative_to(benchmarks).parts[0].removesuffix(".tsv")
        jobs[rule] += DictReader(path.read_text().splitlines(), delimiter="\t")

    def column(rows: list[Json], key: str) -> list[float]:
        return [float(row[key]) for row in rows if row[key].replace(".", "").isdigit()] or [0]

    return [
        {
            "rule": rule,
            "jobs": len(rows),
            "minutes, summed": f"{sum(column(rows, 's')) / 60:.1f}",
            "most GB": f"{max(column(rows, 'max_rss')) / 1000:.1f}",
        }
        for rule, rows in jobs.items()
    ]


def controls(methods: Sequence[Shown]) -> str:
    """The gallery starts sorted by the last method's gain over the first."""

    def options(chosen: int) -> str:
        return "".join(
            f'<option value="{i}"{" selected" * (i == chosen)}>{escape(method.label)}</option>'
            for i, method in enumerate(methods)
        )

    return (
        '<form><label>Search <input type="search" name="search"></label>'
        f'<label>By CIDEr of <select name="method">{options(len(methods) - 1)}</select></label>'
        '<label>less that of <select name="baseline"><option value="none">nothing</option>'
        f"{options(0 if len(methods) > 1 else -1)}</select></label>"
        '<label>Order <select name="order"><option value="1">highest first</option>'
        '<option value="-1">lowest first</option></select></label></form>\n'
    )


def cards(examples: Sequence[Example], budget: int) -> Iterator[str]:
    """As many photos as fit in `budget` bytes, drawn by their ids and so regardless of scores."""
    for example in sorted(examples, key=lambda example: hash_fraction(example.photo.id)):
        card = _card(example)
        budget -= len(card.encode(errors="replace"))
        if budget < 0:
            return
        yield card


def _card(example: Example) -> str:
    layers, parts, captions = {}, [], example.captions.values()
    for caption in captions:
        method, weights = caption.method, {}
        for view, values in caption.weights.items():
            name = f"grid {method.key}" if view == "grid" else view
            layers[name], weights[name] = example.regions(view, method), values
        label = f"<small>{escape(method.label)}: CIDEr {caption.cider:.0f}</small>"
        parts.append(f"<p>{label}{viewer.words(caption.words, weights)}</p>")
    references = "<br>".join(map(escape, example.references))
    parts.append(f"<details><summary>References</summary>{references}</details>")
    title = example.photo.id + " (dense)" * example.dense
    text = " ".join([title, *(" ".join(c.words) for c in captions), *example.references]).lower()
    scores = [round(caption.cider, 1) for caption in captions]
    picture = example.photo.load()
    return viewer.figure(
        title, picture, layers, "".join(parts), _PHOTO_SIDE, scores=scores, text=text
    )
