"""The grounder in the workflow: its own scores beside baselines, and any method's `support`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from panocap.config.schema import GrounderNetworks, Precision
from panocap.data.entries import read_captions
from panocap.data.judgements import Labelled, Pair, Rated, read_judgements, read_ratings
from panocap.data.photos import read_images
from panocap.data.phrases import Phrases
from panocap.data.words import tokenise
from panocap.evaluation.checking import auroc, calibration_error, ratio, tau_c, with_interval
from panocap.evaluation.grounding import count_answer, count_best
from panocap.evaluation.hallucination import Synonyms
from panocap.evaluation.results import read_predictions
from panocap.evaluation.scores import Scores, write_measured
from panocap.evaluation.tables import aligned, write_table
from panocap.evaluation.tallies import Tallies, Tally
from panocap.grounding.checkers import PROBABILITIES, Scored, score_captions
from panocap.grounding.claims import pruned
from panocap.grounding.model import GroundingModel, network_digests, networks_of
from panocap.grounding.remembered import remembered
from panocap.io.files import write_json
from panocap.io.text import decode_text
from panocap.networks.hardware import claim
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import track

# A checker, a measure, its statistic, and one item: the photo and the statistic's two values.
_Item = tuple[str, str, Any, tuple[str, float, float]]
_Scores = Mapping[tuple[str, str], Scored]  # By a photo's id and a caption.


def download_grounder(source: GrounderNetworks | Path, receipt: Path) -> None:
    write_json(
        receipt, network_digests(networks_of(source) if isinstance(source, Path) else source)
    )


def score_checkers(
    threshold: float,
    precision: Precision,
    grounder: Path,
    images: Path,
    captions: Path,
    evidence: Path,
    device: str,
    table: Path,
    files: dict[str, Path],
) -> None:
    photos = read_images(images)
    long = read_judgements(files.get("captions"), Labelled, photos)
    twins = read_judgements(files.get("pairs"), Pair, photos)
    rated = read_ratings(files.get("ratings"), photos, read_captions(captions))
    texts: dict[str, dict[str, None]] = defaultdict(dict)
    for id, text in [(e.image, e.caption) for e in long] + [(e.image, e.caption) for e in rated]:
        texts[id][text] = None
    for pair in twins:
        texts[pair.image] |= {pair.true: None, pair.false: None}
    if not texts:
        raise PanocapError("The files under `checking` hold no captions. Name others.")
    scores: dict[tuple[str, str], Scored] = {}
    with claim(device, precision) as hardware:
        model, wanted = (
            GroundingModel.read(grounder, hardware),
            [p for p in photos if p.id in texts],
        )
        distinct = {
            t: n for n, t in enumerate({t: None for group in texts.values() for t in group})
        }
        embedded = model.networks.siglip_queries([" ".join(tokenise(t)) for t in distinct])
        for photo, seen in zip(
            wanted, track(remembered(model, wanted, evidence), "photos", len(wanted)), strict=True
        ):
            own = list(texts[photo.id])
            scored = score_captions(model, seen, own, embedded[[distinct[text] for text in own]])
            scores |= {(photo.id, text): each for text, each in zip(own, scored, strict=True)}

    items = [*_of_pairs(twins, scores), *_of_ratings(rated, scores)]
    if long:
        items = [*_of_objects(long, scores, Synonyms.read(files["synonyms"]), threshold), *items]
    subsets = {"all": set(texts)}
    if path := files.get("subset"):
        names = set(decode_text(path.read_bytes(), path).split())
        subsets["subset"] = {id for id in texts if {id, id.partition("/")[2]} & names}
    groups = defaultdict(list)
    for subset, ids in subsets.items():
        for checker, measure, statistic, item in items:
            if item[0] in ids:
                groups[subset, measure, checker, statistic].append(item)
    rows = [
        (
            *names,
            len({item[0] for item in group}),
            len(group),
            *(round(100 * v, 1) for v in with_interval(statistic, group)),
        )
        for (*names, statistic), group in groups.items()
    ]
    columns = ["photos", "measure", "checker", "images", "items", "value", "low", "high"]
    numbers = pd.DataFrame(rows, columns=columns).sort_values(columns[:2], kind="stable")
    write_table(table, numbers)
    print(f"\n{table}\n{aligned(numbers)}\n")


def _of_objects(
    long: list[Labelled], scores: _Scores, names: Synonyms, threshold: float
) -> Iterator[_Item]:
    """An object that no phrase covers has passed unchecked, and so gets the highest score."""
    objects: dict[tuple[str, str, str, bool], list[float]] = defaultdict(list)
    for each in long:
        id, text, scored = each.image, each.caption, scores[each.image, each.caption]
        named = [names.mentions(text[start:end]) for start, end in scored.spans]
        for checker, values in scored.phrases.items():
            for name in (*each.present, *each.absent):
                own = [
                    value for value, classes in zip(values, named, strict=True) if name in classes
                ]
                objects[checker, id, name, name in each.present] += own
            yield checker, "captions AUROC", auroc, (id, scored.whole[checker], not each.absent)
        for checker in (*PROBABILITIES, "Nothing pruned"):
            chances = zip(scored.spans, scored.phrases.get(checker, ()), strict=False)
            kept = pruned(text, [span for span, chance in chances if chance < threshold])
            left = set(names.mentions(kept))
            yield checker, "pruned CHAIRs", ratio, (id, not left.isdisjoint(each.absent), 1)
            yield (
                checker,
                "pruned objects kept",
                ratio,
                (id, len(left & {*each.present}), len(each.present)),
            )
            yield checker, "pruned words kept", ratio, (id, len(kept.split()), len(text.split()))
    for (checker, id, _, is_true), values in objects.items():
        item = id, fmean(values or [1]), is_true
        yield checker, "objects AUROC", auroc, item
        if checker in PROBABILITIES:
            yield checker, "objects calibration error", calibration_error, item


def _of_pairs(pairs: list[Pair], scores: _Scores) -> Iterator[_Item]:
    for pair in pairs:
        id, true, false = (
            pair.image,
            *(scores[pair.image, t].whole for t in (pair.true, pair.false)),
        )
        for checker in true:
            wins = (true[checker] > false[checker]) + (true[checker] == false[checker]) / 2
            yield checker, f"{pair.kind} wins", ratio, (id, wins, 1)
            yield checker, f"{pair.kind} AUROC", auroc, (id, true[checker], 1)
            yield checker, f"{pair.kind} AUROC", auroc, (id, false[checker], 0)


def _of_ratings(rated: list[Rated], scores: _Scores) -> Iterator[_Item]:
    for each in rated:
        for checker, score in scores[each.image, each.caption].whole.items():
            yield checker, "ratings tau-c", tau_c, (each.image, score, each.rating)


def score_pointer(
    threshold: float,
    precision: Precision,
    grounder: Path,
    phrases: Path,
    images: Path,
    evidence: Path,
    device: str,
    tallies: Path,
    ceiling: Path,
) -> None:
    """From the sentence alone: a phrase that is not found, or is judged absent, is a miss."""
    truth = Phrases.read(phrases)
    photos = {photo.id: photo for photo in read_images(images)}
    ours, best = ([Tally(id) for id in truth.sentences] for _ in range(2))
    with claim(device, precision) as hardware:
        model = GroundingModel.read(grounder, hardware)
        stored = track(
            remembered(model, [photos[t.id] for t in ours], evidence), "photos", len(ours)
        )
        for tally, limit, seen in zip(ours, best, stored, strict=True):
            sentences = truth.sentences[tally.id]
            texts = [sentence.text for sentence in sentences]
            for sentence, verdicts in zip(
                sentences, model.judge(seen, texts, model.phrases(texts)), strict=True
            ):
                words = [[len(tokenise(sentence.text[:cut])) for cut in v.span] for v in verdicts]
                for phrase in sentence.phrases:
                    ends = (
                        v for v, (a, b) in zip(verdicts, words, strict=True) if a <= phrase.last < b
                    )
                    verdict = next(ends, None)
                    boxes = (
                        verdict.boxes.tolist() if verdict and verdict.present >= threshold else []
                    )
                    count_answer(tally, phrase, boxes)
                    count_best(limit, phrase, verdict.candidates.tolist() if verdict else [])
    Tallies(ours, truth.left_out).write(tallies)
    Tallies(best, truth.left_out).write(ceiling)


def score_support(
    precision: Precision,
    grounder: Path,
    predictions: Path,
    scores: Path,
    images: Path,
    evidence: Path,
    device: str,
    measured: Path,
) -> None:
    """An empty caption gets 0, so that saying nothing wins nothing."""
    texts, photos = read_predictions(predictions), {p.id: p for p in read_images(images)}
    values = dict.fromkeys((image["id"] for image in Scores.read(scores).images), 0.0)
    with claim(device, precision) as hardware:
        model = GroundingModel.read(grounder, hardware)
        if sum(not model.is_english(texts[id]) for id in values) > len(values) / 2:
            raise PanocapError(f"{predictions} is not in English. Remove support from `metrics`.")
        for id, seen in zip(
            values, remembered(model, [photos[id] for id in values], evidence), strict=True
        ):
            [verdicts] = model.judge(seen, [texts[id]], model.phrases([texts[id]]))
            if tokenise(texts[id]):
                values[id] = model.support(
                    [v.claim for v in verdicts], [v.present for v in verdicts]
                )
    write_measured(measured, "support", values)
