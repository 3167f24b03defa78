"""A table for a paper: booktabs, the best in bold, and a dagger on what is significantly worse."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from panocap.evaluation.scores import METRICS, Scores
from panocap.evaluation.statistics import LEVEL, by_image, difference
from panocap.evaluation.tables import Table, alignments, texts
from panocap.evaluation.tallies import F1, Tallies

# One row's [seeds, images] values of each measure that can be tested.
Samples = Mapping[str, np.ndarray]

_STAGES = ("xe", "scst")
_APART = ("baseline", "quoted")  # Stages whose rows do not compete.
_ABOUT = ("dataset", "images", "left_out")
_LOWER_IS_BETTER = ("CHAIRs", "CHAIRi")
_NO_BEST = re.compile(r"words|regions|95% interval|other_(regions|global)(_loss)?")
_SCORE = re.compile(r"(-?\d+(?:\.\d+)?)(?: ± ([\d.]+))?(?: \(.* to .*\))?")
# LaTeX misprints <, > and |, and after a row's end it takes [ and * for an argument.
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
    }
)
# Letters of the names of settings and methods, which pdfLaTeX has in mathematics only.
_GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu pi rho sigma tau phi psi omega"
_ESCAPES |= {
    ord(unicodedata.lookup(f"greek small letter {name.replace('lambda', 'lamda')}")): f"$\\{name}$"
    for name in _GREEK.split()
}
_OPENING = r"""\begingroup\small\setlength{\tabcolsep}{4pt}%
\providecommand{\resizebox}[3]{#3}% With graphicx, a table that is too wide shrinks to fit.
\sbox0{%"""
_CLOSING = r"""}%
\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi
\endgroup"""
_NOTE = rf"$^\dagger$Worse than the best: paired test, $p<{1 - LEVEL:.2f}$."


def latex(table: Table, samples: Sequence[Samples] = ()) -> str:
    """What goes inside a `table` environment. `samples` are those of the table's first rows.

    A stage's rows compete with each other, and other people's results with the last stage's.
    """
    cells = texts(table).reset_index(drop=True)
    about = [name for name in _ABOUT if name in cells and len(set(cells[name]) - {""}) <= 1]
    facts = ", ".join(f"{name}: {max(cells[name], default='')}" for name in about)
    cells = cells.drop(columns=about)
    stages = cells["stage"] if "stage" in cells else pd.Series("", cells.index)
    last = next((stage for stage in _STAGES[::-1] if stage in set(stages)), "")
    keys = [stages.where(stages.isin(_STAGES + _APART), last)]
    keys += [cells["dataset"]] if "dataset" in cells else []

    body = []
    for (stage, *_), block in cells.groupby(keys, sort=False):
        columns = [_column(block[name], stage not in _APART, samples) for name in block]
        body += [r"\midrule", *map(_line, zip(*columns, strict=True))]
    note = rf"\multicolumn{{{cells.shape[1]}}}{{@{{}}l}}{{\scriptsize {_NOTE}}}"
    lines = [
        f"% Needs \\usepackage{{booktabs}}. Scores are x100. {facts}".strip(),
        _OPENING,
        rf"\begin{{tabular}}{{{''.join(side[0] for side in alignments(cells))}}}",
        r"\toprule",
        _line([_heading(name) for name in cells]),
        *body,
        r"\bottomrule",
        *[note] * any(r"$^\dagger$" in line for line in body),
        r"\end{tabular}" + _CLOSING,
    ]
    return "\n".join(lines) + "\n"


def score_samples(seeds: Sequence[Scores], plugins: Samples) -> Samples:
    if len(seeds[0].images) < 2:
        return {}
    each = [by_image(seed) for seed in seeds]
    return {**{metric: np.array([own[metric] for own in each]) for metric in METRICS}, **plugins}


def tallied_samples(seeds: Sequence[Tallies]) -> Samples:
    if len(seeds[0].photos) < 2:
        return {}
    names = {*F1, *(name for photo in seeds[0].photos for name in photo.ratios)}
    return {name: np.array([seed.by_photo(name) for seed in seeds]) for name in names}


def _column(cells: pd.Series, competes: bool, samples: Sequence[Samples]) -> list[str]:
    """One measure in one block. Scores that print alike are all bold, or none is."""
    name = str(cells.name)
    found = {row: match for row, cell in cells.items() if (match := _SCORE.fullmatch(cell))}
    if name in ("dataset", "method", "stage"):
        found = {}
    sign = -1 if name in _LOWER_IS_BETTER else 1
    values = {row: sign * float(match[1]) for row, match in found.items()}
    best, worse = [], []
    if competes and len(values) > 1 and not _NO_BEST.fullmatch(name):
        best = [row for row in values if values[row] == max(values.values())]
        tested = {row: sign * own[name] for row, own in enumerate(samples) if name in own}
        worse = [
            row
            for row in values.keys() - best
            if all(_is_worse(tested.get(row), tested.get(rival)) for rival in best)
        ]
    return [
        _score(found[row], row in best, row in worse) if row in found else _escaped(cell)
        for row, cell in cells.items()
    ]


def _is_worse(ours: np.ndarray | None, best: np.ndarray | None) -> bool:
    if ours is None or best is None or not ours.shape[1] == best.shape[1] > 1:
        return False
    return difference(best, ours).verdict() == "supported"


def _score(match: re.Match[str], best: bool, worse: bool) -> str:
    """An interval in brackets is left out: a page has no room for one in each cell."""
    text = match[1].replace("-", "$-$")
    text = rf"\textbf{{{text}}}" if best else text
    text += rf"{{\scriptsize$\pm${match[2]}}}" if match[2] else ""
    return text + r"\rlap{$^\dagger$}" * worse


def _heading(name: str) -> str:
    """A type of phrase stands under its measure, which keeps its column narrow."""
    measure, _, part = _escaped(name).partition(" ")
    return rf"\shortstack[r]{{{measure}\\\strut {part}}}" if part else measure


def _escaped(text: str) -> str:
    # A Mac spells an accent as a character of its own, which pdfLaTeX refuses.
    text = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", text)


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
