"""The report: verdicts, tables, figures, costs, and a gallery of the test photos."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

import pandas as pd
import yaml
from PIL import Image

from panocap.data.chunks import phrases_of
from panocap.data.entries import hash_fraction
from panocap.evaluation.tables import FOR_REPORT, alignments, read_table
from panocap.io.formats import Json
from panocap.report.cards import Card, Line, thumbnail, tied
from panocap.report.gallery import Example, Shown
from panocap.report.viewer import TEMPLATES, inline, without_secrets, write_page

_MOST_BYTES = 19_000_000
_PHOTO_SIDE = 360
_WIDEST_CHART = 5  # In inches. A chart fills one column of a paper, and a figure of photos two.
_TABLES = {"table1": "Table 1: the test split", "table3": "Table 3: its dense photos"}
_LIBRARIES = (
    *("panocap", "snakemake", "torch", "torchvision", "transformers", "timm", "detectron2"),
    *("zarr", "pycocoevalcap"),
)


def results(
    comparisons: Path, tables: Sequence[Path], sweeps: Sequence[Path], figures: Sequence[Path]
) -> Json:
    """The parts of the page that other jobs have computed."""
    charts: Json = {}
    plates: Json = {}  # The figures of photos, which span two columns and start folded.
    for path in (path for path in figures if path.suffix == ".png"):
        with Image.open(path) as picture:
            group = plates if picture.width / picture.info["dpi"][0] > _WIDEST_CHART else charts
            group[path.stem.replace("_", " ")] = inline(picture.convert("RGB"), "webp", quality=85)
    return {
        "verdicts": pd.DataFrame(read_table(comparisons)),
        "tables": {_title(path.stem): _cells_and_notes(path) for path in tables},
        "sweeps": {_title(path.stem): pd.DataFrame(read_table(path)) for path in sweeps},
        "charts": charts,
        "plates": plates,
    }


def circumstances(settings: Json, records: Sequence[Json]) -> Json:
    """The parts of the page that say how the results were made."""
    installed = {str(package.name).lower(): package.version for package in distributions()}
    libraries = [f"{name} {installed[name]}" for name in _LIBRARIES if name in installed]
    return {
        "title": f"panocap on {settings['name']}",
        "settings": yaml.safe_dump(without_secrets(settings), allow_unicode=True),
        "versions": [f"Python {platform.python_version()}", *libraries],
        "costs": costs(records),
    }


def write(path: Path, parts: Json, methods: Sequence[Shown], gallery: Sequence[Example]) -> None:
    """The parts, and as many of the gallery's photos as the page then has room for."""
    values = parts | {"methods": methods, "photos": len(gallery), "alignments": alignments}
    without_cards = TEMPLATES.get_template("report.html").render(values, cards=[])
    cards = list(_cards(gallery, _MOST_BYTES - _size(without_cards)))
    write_page(path, "report.html", cards=cards, **values)


def costs(records: Sequence[Json]) -> pd.DataFrame:
    """Each rule's time and memory, from the records of its jobs."""
    jobs = pd.DataFrame(records, columns=["rule", "seconds", "memory"])
    by_rule = jobs.groupby("rule", sort=False)
    columns = {
        "jobs": by_rule.size(),
        "minutes, summed": (by_rule["seconds"].sum() / 60).map("{:.1f}".format),
        "most GB": (by_rule["memory"].max() / 1e9).map("{:.1f}".format),
    }
    return pd.DataFrame(columns).reset_index()


def _cells_and_notes(path: Path) -> tuple[pd.DataFrame, list[str]]:
    table = FOR_REPORT.read(path)
    return pd.DataFrame(table["rows"], columns=table["columns"]), table["notes"]


def _title(name: str) -> str:
    """Each source of a join has a separate table, such as table1.coco."""
    table, _, source = name.partition(".")
    return _TABLES.get(table, table.capitalize()) + (f" of {source}" if source else "")


def _cards(examples: Sequence[Example], budget: int) -> Iterator[str]:
    """As many photos as fit in `budget` bytes, picked by their ids and so regardless of scores."""
    figure = vars(TEMPLATES.get_template("card.html").module)["figure"]
    for example in sorted(examples, key=lambda example: hash_fraction(example.photo.id)):
        card = figure(_card(example))
        budget -= _size(card)
        if budget < 0:
            return
        yield card


def _card(example: Example) -> Card:
    layers, lines = {}, []
    for caption in example.captions.values():
        method, weights = caption.method, {}
        for view, table in caption.weights.items():
            # Methods share a layer of masks, unless they use a grid or a separate segmenter.
            name = f"{view} {method.key}" if view == "grid" or method.regions else view
            layers[name], weights[name] = example.regions(view, method), table
        regions = [region for name in weights for region in layers[name]]
        ties = tied(phrases_of(caption.words, weights), regions)
        label = f"{method.label}: CIDEr {caption.cider:.0f}"
        lines.append(Line(caption.words, weights, ties, label))
    return Card(
        title=example.photo.id + (" (dense)" if example.dense else ""),
        picture=thumbnail(example.photo.load(), _PHOTO_SIDE),
        layers=layers,
        lines=lines,
        references=example.references,
        scores=[round(caption.cider, 1) for caption in example.captions.values()],
    )


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
