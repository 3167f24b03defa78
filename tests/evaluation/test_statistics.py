import numpy as np
import pytest
from scipy import stats

from panocap.evaluation import statistics
from panocap.evaluation.quoted import quoted
from panocap.evaluation.results import read_predictions, read_references
from panocap.evaluation.rows import brief, comparison, measures, to_hundredths
from panocap.evaluation.scores import METRICS, Scores, rescore, score_captions
from panocap.evaluation.tables import latex, markdown, read_table, write_table
from panocap.stages.tables import tabulate


@pytest.fixture(scope="module")
def real(samples):
    ours = read_predictions(samples / "scoring/karpathy_test_predictions.json")
    theirs = read_references(samples / "scoring/karpathy_test_references.json")
    ids = sorted(ours)[:1000]
    return score_captions({id: ours[id] for id in ids}, {id: theirs[id] for id in ids})


def test_a_resample_scores_as_the_official_scorers_score_those_images(real):
    counts = np.random.default_rng(0).multinomial(200, [1 / 1000] * 1000)
    drawn = rescore([image for image, n in zip(real.images, counts, strict=True) for _ in range(n)])
    some, whole = statistics.resampled(real, np.array([counts, [1] * 1000]))
    assert whole == pytest.approx(list(real.corpus.values()), abs=1e-9)
    assert some[:-1] == pytest.approx(list(drawn.corpus.values())[:-1], abs=1e-9)


def test_intervals_cover_the_populations_scores(real, monkeypatch):
    monkeypatch.setattr(statistics, "RESAMPLES", 400)
    random, truth = np.random.default_rng(0), np.array(list(real.corpus.values()))
    hits = []
    for _ in range(300):
        sample = Scores({}, [real.images[i] for i in random.integers(1000, size=200)])
        low, high = statistics.intervals([sample])
        hits.append((low <= truth) & (truth <= high))
    assert np.mean(hits, 0) == pytest.approx([0.95] * len(METRICS), abs=0.04)


@pytest.mark.parametrize(
    ("seeds", "images", "of_seeds"),
    [(1, 9, 0), (1, 200, 0), (3, 200, 0), (3, 200, 8), (3, 5000, 2)],
)
def test_differences_cover_the_truth(seeds, images, of_seeds):
    random, hits = np.random.default_rng(0), []
    for _ in range(500):
        hardness = random.gamma(1.5, 50, images)
        better, worse = (
            hardness
            + random.normal(mean, 30, images)
            + random.normal(0, of_seeds, (seeds, 1))
            + random.normal(0, 20, (seeds, images))
            for mean in (3, 0)
        )
        found = statistics.difference(better, worse)
        assert (found.p < 0.05) == (found.verdict() != "no detectable difference")
        hits.append(found.low <= 3 <= found.high)
    assert 0.92 < np.mean(hits) < 0.99


def test_with_one_seed_it_is_the_paired_t_test():
    better, worse = (np.random.default_rng(mean).normal(mean, 1, (1, 30)) for mean in (1, 0))
    found, wanted = statistics.difference(better, worse), stats.ttest_rel(better[0], worse[0])
    assert (found.p, found.low, found.high) == pytest.approx(
        (wanted.pvalue, *wanted.confidence_interval())
    )
    assert found.verdict() == "supported"
    assert statistics.difference(worse, better).verdict() == "contradicted"
    assert statistics.difference(worse, worse).verdict() == "no detectable difference"


def test_rows_over_seeds(real):
    first = rescore(real.images[:50])
    second = rescore([image | {"caption": "a man with a"} for image in first.images])
    row, ciders = measures([first, second]), [100 * s.corpus["CIDEr"] for s in (first, second)]
    assert float(row["CIDEr sd"]) == pytest.approx(np.std(ciders, ddof=1), abs=0.01)
    assert float(row["CIDEr low"]) < float(row["CIDEr"]) < float(row["CIDEr high"])
    alone = to_hundredths(measures([second]))
    shape = [alone[key] for key in ("words", "distinct", "cut_off", "CIDEr sd")]
    assert shape == ["4.00", "2.00", "100.00", ""]
    assert "±" in brief({"method": "m", "stage": "xe"} | row, 1)["CIDEr"]
    assert float(comparison([second], [first])["difference"]) == pytest.approx(
        ciders[1] - ciders[0], abs=0.01
    )
    assert comparison([Scores({}, [])], [Scores({}, [])])["verdict"] == "too few images"


def test_each_table_is_rounded_once(real, tmp_path):
    Scores(real.corpus | {"BLEU-2": 0.45152, "BLEU-4": 0.0}, real.images[:5]).write(tmp_path / "s")
    tables = [tmp_path / f"table1.{suffix}" for suffix in ("csv", "md", "tex")]
    tabulate("mine", None, [("m", "xe")], [tmp_path / "s"], *tables)
    assert read_table(tables[0])[0]["BLEU-2"] == "45.15"
    assert "| 45.2 |" in tables[1].read_text() and "& 45.2 &" in tables[2].read_text()
    assert "| 0.0 |" in tables[1].read_text()


def test_a_name_stays_text_and_a_number_a_number(tmp_path):
    rows = [{"method": "=a|b_c & <i>\n100%", "CIDEr": "-1.5"}]
    assert markdown(rows).splitlines()[1:] == [
        "| --- | --: |",
        r"| =a\|b\_c \& \<i\> 100% | -1.5 |",
    ]
    assert r"=a\textbar{}b\_c \& \textless{}i\textgreater{} 100\% & -1.5 \\" in latex(rows)
    write_table(tmp_path / "t.csv", rows)
    assert (
        "\"'=a" in (tmp_path / "t.csv").read_text() and ",-1.5" in (tmp_path / "t.csv").read_text()
    )
    assert read_table(tmp_path / "t.csv") == rows


def test_a_paper_is_quoted_on_its_own_data_only():
    ours = [{"method": "PanopticSegAtt", "stage": "xe", **dict.fromkeys(METRICS, "1")}]
    [row] = quoted("coco", "table1", ours)
    assert (row["stage"], row["CIDEr"]) == ("quoted", 119.4)
    assert quoted(None, "table1", ours) == quoted("coco", "validation", ours) == []
