"""The figures, and the page that shows everything."""

from collections import defaultdict
from pathlib import Path

from panocap.io.formats import Json
from panocap.report.gallery import Shown, Sources, read_gallery
from panocap.workspace.records import read_records

# Each stage imports its own libraries: pandas and Matplotlib take long to load.


def plot_scores(
    rows: list[tuple[str, str]], scores: list[Path], histories: list[Path], figures: list[Path]
) -> None:
    """`scores` and `histories` have each row's seeds, row after row, with later stages later."""
    from panocap.evaluation.rows import by_row, cider_table, read_seeds
    from panocap.evaluation.tables import read_table
    from panocap.report.figures import History, cider_histogram, save, validation_curves

    ciders = {}
    curves: dict[str, dict[str, list[History]]] = defaultdict(dict)
    files = by_row(scores, len(rows)), by_row(histories, len(rows))
    for (method, stage), own_scores, own_histories in zip(rows, *files, strict=True):
        ciders[method] = cider_table(read_seeds(own_scores))
        curves[method][stage] = [read_table(path) for path in own_histories]
    save(cider_histogram(ciders), "cider_histogram", figures)
    save(validation_curves(curves), "validation_curves", figures)


def draw_examples(methods: list[Shown], gallery: Sources, figures: list[Path]) -> None:
    from panocap.report.figures import of_examples, save

    examples = read_gallery(methods, gallery)
    for name in sorted({path.stem for path in figures}):
        save(of_examples(name, examples), name, figures)


def write_report(
    methods: list[Shown],
    whole: str | None,
    settings: Json,
    gallery: Sources,
    comparisons: Path,
    tables: list[Path],
    figures: list[Path],
    report: Path,
) -> None:
    from panocap.report import page

    parts = page.results(comparisons, tables, whole, figures)
    parts |= page.circumstances(settings, list(map(vars, read_records(report.parent))))
    page.write(report, parts, methods, read_gallery(methods, gallery))
