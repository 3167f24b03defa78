"""METEOR 1.5: the official tool aligns each caption, and any set of its counts gives a score."""

from collections.abc import Sequence

import numpy as np

from panocap.evaluation.java import jar, run_lines

# The tool's parameters for English, and its weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


def alignment_counts(
    captions: Sequence[str], references: Sequence[Sequence[str]]
) -> list[list[int]]:
    """The tool's 23 counts for each tokenised caption, against its best reference."""
    lines = [
        " ||| ".join(text.replace("|||", "") for text in ("SCORE", *theirs, caption))
        for caption, theirs in zip(captions, references, strict=True)
    ]
    arguments = ["-jar", jar("meteor/meteor-1.5.jar"), "-", "-", "-stdio", "-l", "en", "-norm"]
    # By itself, the tool does not find this table under a folder with a space in its name.
    arguments += ["-a", jar("meteor/data/paraphrase-en.gz")]
    return [[int(float(n)) for n in line.split()] for line in run_lines("METEOR", arguments, lines)]


def additive(counts: Sequence[Sequence[int]]) -> np.ndarray:
    """Counts that add up: a caption that matches whole, in one piece, has no chunk."""
    table = np.array(counts, float)
    table[(table[:, 21:] == table[:, :2]).all(1) & (table[:, 20] == 1), 20] = 0
    return table


@np.errstate(divide="ignore", invalid="ignore")
def score_totals(totals: np.ndarray) -> np.ndarray:
    """The score of [..., 23] summed counts, which is not the mean of the captions' scores."""
    # Pairs are (caption, reference), and give (precision, recall).
    length, function_words, matches, chunks, matched = np.split(totals, [2, 4, 20, 21], -1)
    weighted = _MATCH_WEIGHTS @ matches.reshape(*matches.shape[:-1], 4, 4)
    found = _DELTA * weighted[..., :2] + (1 - _DELTA) * weighted[..., 2:]
    whole = _DELTA * (length - function_words) + (1 - _DELTA) * function_words
    mean = 1 / (whole / found @ [1 - _ALPHA, _ALPHA])
    penalty = _GAMMA * (chunks[..., 0] / matched.mean(-1)) ** _BETA
    return np.where(matched.all(-1), mean * (1 - penalty), 0)
