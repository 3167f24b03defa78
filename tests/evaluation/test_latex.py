"""Tables for a paper: what is bold, what has a dagger, and that a real LaTeX sets them."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from panocap.evaluation.latex import latex, score_samples, tallied_samples
from panocap.evaluation.scores import METRICS, Scores
from panocap.evaluation.statistics import resampled
from panocap.evaluation.tallies import Tallies, Tally
from tests.evaluation.test_tables import GOOD, POOR

DAGGER = r"\rlap{$^\dagger$}"
NOISE = np.random.default_rng(0).normal(size=(4, 1, 200))
NOISE -= NOISE.mean(2, keepdims=True)


def table(names, *rows):
    return [dict(zip(names.split(","), row.split(","), strict=True)) for row in rows]


def body(tex):
    """The blocks between rules, each a list of rows of cells."""
    blocks = tex.partition(r"\bottomrule")[0].split("\\midrule\n")[1:]
    return [[line[:-3].split(" & ") for line in block.splitlines()] for block in blocks]


def test_the_best_of_each_stage_is_bold_and_quoted_rows_stand_apart():
    rows = ("d,a,xe,9,50.0 ± 1.0,9.1", "d,b,xe,9,49.0,9.5", "d,a,scst,9,60.0,9.0")
    rows += ("d,theirs,outside,9,61.0,8.0", "d,c,scst,9,61.0,8.0", "d,a,quoted,,119.4,")
    tex = latex(table("dataset,method,stage,images,CIDEr,words", *rows))
    assert body(tex) == [
        [["a", "xe", r"\textbf{50.0}{\scriptsize$\pm$1.0}", "9.1"], ["b", "xe", "49.0", "9.5"]],
        [
            ["a", "scst", "60.0", "9.0"],
            ["theirs", "outside", r"\textbf{61.0}", "8.0"],
            ["c", "scst", r"\textbf{61.0}", "8.0"],
        ],
        [["a", "quoted", "119.4", ""]],
    ]
    assert tex.splitlines()[0].endswith("dataset: d, images: 9") and "dagger" not in tex


def test_less_hallucination_is_better_and_a_ceiling_does_not_compete():
    rows = ("1,xe,9.0 (8.0 to 10.0),40.0,-1.0", "2,xe,12.0,45.0,2.0", "best,baseline,0.0,90.0,")
    assert body(latex(table("method,stage,CHAIRs,pointing,other_regions_loss", *rows))) == [
        [
            ["1", "xe", r"\textbf{9.0}", "40.0", "$-$1.0"],
            ["2", "xe", "12.0", r"\textbf{45.0}", "2.0"],
        ],
        [["best", "baseline", "0.0", "90.0", ""]],
    ]


def test_a_name_stays_text():
    [[[name, _]]] = body(latex([{"method": r"[a]\*~^$#{} & <|>_--", "CIDEr": "1.0"}]))
    assert name == (
        r"{[}a]\textbackslash{}{*}\textasciitilde{}\textasciicircum{}\$\#\{\} \& "
        r"\textless{}\textbar{}\textgreater{}\_-{}-"
    )


@pytest.mark.parametrize(("measure", "sign"), [("CIDEr", 1), ("CHAIRi", -1)])
def test_a_dagger_needs_a_paired_test_that_finds_the_loss(measure, sign):
    # The photos differ far more than the rows do, so only a paired test can tell the rows apart.
    means = 50 + sign * np.array([0, -0.1, -1, -2])
    values = means[:, None, None] + 30 * NOISE[3] + NOISE
    rows = table(f"method,{measure}", *(f"m,{mean:.1f}" for mean in means))
    tex = latex(rows, [{measure: own} for own in values[:3]])
    assert [DAGGER in cell for _, cell in body(tex)[0]] == [False, False, True, False]
    assert "paired test, $p<0.05$" in tex


def test_samples_have_the_scores_own_mean_and_the_jackknifes_spread():
    samples = score_samples([GOOD, POOR], {"Mine": np.ones((2, 12))})
    assert list(samples) == [*METRICS, "Mine"]
    without = resampled(GOOD, 1 - np.eye(12))
    for metric, left_out in zip(METRICS, without.T, strict=True):
        assert samples[metric].mean(1) == pytest.approx([GOOD.corpus[metric], POOR.corpus[metric]])
        assert samples[metric][0].var(ddof=1) / 12 == pytest.approx(11 * left_out.var())
    assert score_samples([Scores({}, [])], {}) == tallied_samples([Tallies([])]) == {}
    photos = [Tally(str(id), {"CHAIRs": [id % 2, 1]}) for id in range(4)]
    assert tallied_samples([Tallies(photos)])["CHAIRs"] == pytest.approx(np.array([[0, 1, 0, 1]]))


@pytest.mark.slow
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_a_real_latex_sets_them(packages, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex, with booktabs, on the PATH")
    names = [r"[a]\undefined~^#{", "* & 100% _ <|> --", "\u03bb=0.5 cafe\u0301 ±"]
    wide = [{"method": n, "stage": "xe"} | dict.fromkeys(METRICS, "34.9 ± 0.3") for n in names]
    wide[0] |= {"CIDEr": "119.4 ± 0.3", "pointing a_b": "1.0"}
    samples = [{"CIDEr": mean + noise} for mean, noise in zip((9, 0, 0), NOISE, strict=False)]
    (tmp_path / "wide.tex").write_text(latex(wide, samples), encoding="utf-8")
    (tmp_path / "narrow.tex").write_text(latex(table("method,CIDEr", "a,1.0")))
    floats = (
        rf"\begin{{table}}\centering\input{{{name}}}\caption{{Scores}}\end{{table}}"
        for name in ("wide", "narrow")
    )
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text("\n".join([start, *floats, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace", text=True)
    assert run.returncode == 0, run.stdout
    assert bool(re.search("Overfull", run.stdout)) == ("graphicx" not in packages)
    assert "dagger" in (tmp_path / "wide.tex").read_text(encoding="utf-8")
