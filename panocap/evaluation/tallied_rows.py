"""What the tables of grounding, hallucination and the controls say, and a claim's test by them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from panocap.evaluation.rows import verdict_on
from panocap.evaluation.statistics import mean_interval
from panocap.evaluation.tallies import F1, Tallies
from panocap.io.formats import Json

MEASURES = {
    "grounding": ("pointing", "pointing_any", "pointing_game", *F1, "regions"),
    "hallucination": ("CHAIRs", "CHAIRi", "recall", "words"),
    "controls": (
        "CIDEr",
        "other_regions",
        "other_regions_loss",
        "other_global",
        "other_global_loss",
    ),
}
_NAMES = ["dataset", "method", "stage", "images", "left_out"]
_COUNTS = ("regions", "words")  # These are neither x100, nor given an interval.
_LOWER_IS_BETTER = ("CHAIRs", "CHAIRi")


def tallied_table(topic: str, rows: Sequence[tuple[Json, Sequence[Tallies]]]) -> pd.DataFrame:
    """Each row is its names and its seeds. Scores are x100, unrounded and averaged over seeds."""
    counted = {name for _, seeds in rows for photo in seeds[0].photos for name in photo.ratios}
    measures = [*MEASURES[topic], *sorted(counted - set(MEASURES[topic]))]
    cells = []
    for names, seeds in rows:
        row = names | {"images": len(seeds[0].photos), "left_out": seeds[0].left_out}
        row |= {"seeds": len(seeds), "phrases": int(seeds[0].counts("pointing_game")[:, 1].sum())}
        for measure in measures:
            row |= _measured(measure, seeds, is_share=topic != "controls")
        cells.append(row)
    spread = [f"{m} {part}" for m in measures if m not in _COUNTS for part in ("sd", "low", "high")]
    phrases = ["phrases"] * (topic == "grounding")
    return pd.DataFrame(cells, columns=[*_NAMES, *phrases, *measures, "seeds", *spread])


def _measured(measure: str, seeds: Sequence[Tallies], is_share: bool) -> Json:
    values = np.array([seed.value(measure) for seed in seeds])
    if measure in _COUNTS:
        return {measure: values.mean()}
    shares = {measure: values.mean()}
    if len(seeds) > 1:
        shares[f"{measure} sd"] = values.std(ddof=1)
    if len(seeds[0].photos) > 1:
        bounds = mean_interval(_by_photo(measure, seeds).mean(0))
        shares[f"{measure} low"], shares[f"{measure} high"] = (
            bounds.clip(0, 1) if is_share else bounds
        )
    return {column: 100 * share for column, share in shares.items()}


def _by_photo(measure: str, seeds: Sequence[Tallies]) -> np.ndarray:
    return np.array([seed.by_photo(measure) for seed in seeds])


def brief_tallied(table: pd.DataFrame, topic: str) -> pd.DataFrame:
    """For people: each of the topic's measures with its interval, and types of phrase without."""

    def cell(row: Json, measure: str) -> str:
        value, sd, low, high = (row.get(measure + end) for end in ("", " sd", " low", " high"))
        text = f"{value:.1f}" if pd.notna(value) else ""
        text += f" ± {sd:.1f}" if pd.notna(sd) else ""
        has_interval = pd.notna(low) and measure in MEASURES[topic]
        return f"{text} ({low:.1f} to {high:.1f})" if has_interval else text

    shown = table[_NAMES].copy()
    for measure in (name for name in table if name in _COUNTS or f"{name} sd" in table):
        shown[measure] = [cell(row, measure) for row in table.to_dict("records")]
    return shown


def tallied_comparison(measure: str, better: Sequence[Tallies], worse: Sequence[Tallies]) -> Json:
    """The difference, x100. Both have the same photos in the same order."""
    row: Json = {"images": len(better[0].photos), "seeds": len(better)}
    if np.isnan([seed.value(measure) for seed in (*better, *worse)]).any():
        return row | {"verdict": "not measured"}
    ours, theirs = (100 * _by_photo(measure, seeds) for seeds in (better, worse))
    if np.isnan([ours, theirs]).any():
        return row | {"verdict": "too few images"}
    return row | verdict_on(ours, theirs, measure in _LOWER_IS_BETTER)
