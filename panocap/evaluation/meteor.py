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
    return [[int(float(n)) for n in line.split()] for line in run_lines("METEOR", arguments, lines)]


def corpus_score(counts: Sequence[Sequence[int]]) -> float:
    """The score of summed counts, which is not the mean of the captions' scores."""
    table = np.array(counts, float)
    # A caption that matches whole and in one piece adds no chunk.
    whole = (table[:, 21:] == table[:, :2]).all(1) & (table[:, 20] == 1)
    table[whole, 20] = 0
    total = table.sum(0)
    # Pairs are (caption, reference), and give (precision, recall).
    length, function_words, chunks, matched = total[:2], total[2:4], total[20], total[21:]
    if not matched.all():
        return 0.0
    content, function = (_MATCH_WEIGHTS @ total[4:20].reshape(4, 4)).reshape(2, 2)
    weighted_length = _DELTA * (length - function_words) + (1 - _DELTA) * function_words
    precision, recall = (_DELTA * content + (1 - _DELTA) * function) / weighted_length
    mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
    return float(mean * (1 - _GAMMA * (chunks / matched.mean()) ** _BETA))
