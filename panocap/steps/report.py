"""The figures of photos, and the page that shows everything.

Each step imports its large libraries itself, because pandas and Matplotlib take long to load.
"""

from pathlib import Path

from panocap.io.formats import Json
from panocap.report.gallery import Shown, Sources, read_gallery
from panocap.workspace.records import read_records


def draw_examples(methods: list[Shown], gallery: Sources, figures: list[Path]) -> None:
    from panocap.report.charts import save
    from panocap.report.figures import of_examples

    examples = read_gallery(methods, gallery)
    for name in sorted({path.stem for path in figures}):
        save(of_examples(name, examples), name, figures)


def write_report(
    methods: list[Shown],
    settings: Json,
    gallery: Sources,
    comparisons: Path,
    tables: list[Path],
    sweeps: list[Path],
    figures: list[Path],
    report: Path,
) -> None:
    from panocap.report import page

    parts = page.results(comparisons, tables, sweeps, figures)
    parts |= page.circumstances(settings, list(map(vars, read_records(report.parent))))
    page.write(report, parts, methods, read_gallery(methods, gallery))
