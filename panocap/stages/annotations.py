"""Reading the true phrases and objects, and the scores against them that need no network."""

from pathlib import Path

from panocap.data.entries import read_captions
from panocap.data.photos import read_images
from panocap.data.phrases import Phrases, read_sentences
from panocap.evaluation.grounding import object_words, read_boxes, tally_baseline
from panocap.evaluation.hallucination import (
    OBJECTS,
    Synonyms,
    tally_hallucination,
    true_objects,
)
from panocap.evaluation.results import read_predictions
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log


def read_phrases(
    split: str, min_count: int, annotations: list[Path], images: Path, captions: Path, phrases: Path
) -> None:
    entries, photos = read_captions(captions), {photo.id: photo for photo in read_images(images)}
    found = read_sentences(annotations, entries, photos)
    ids = [entry.id for entry in entries if entry.split == split]
    sentences = {id: found[id] for id in ids if id in found}
    if not sentences:
        raise PanocapError(
            f"{some(annotations)} has no phrase with a box for any {split} photo: {some(ids)}. "
            "Check data.phrases, and the photos' names in it."
        )
    if missing := [id for id in ids if id not in found]:
        log.warning(
            f"left out {len(missing):,} of {len(ids):,} {split} photos, which have no phrase with "
            f"a box: {some(missing)}"
        )
    seen = (s for entry in entries if entry.split != "test" for s in found.get(entry.id, []))
    if not (classes := object_words(seen, min_count)):
        log.warning(
            f"F1 stays empty: no word ends {min_count} phrases of the training and validation "
            "photos. Annotate some of those, or lower grounding.min_count"
        )
    count = sum(len(sentence.phrases) for own in sentences.values() for sentence in own)
    log.info(f"{count:,} phrases in {len(sentences):,} photos, and {len(classes):,} object words")
    Phrases(sentences, classes, len(missing)).write(phrases)


def score_baseline(
    baseline: str, phrases: Path, things: list[Path], stuff: list[Path], tallies: Path
) -> None:
    truth = Phrases.read(phrases)
    boxes = (
        read_boxes(things, "things", truth.sentences),
        read_boxes(stuff, "stuff", truth.sentences),
    )
    tally_baseline(baseline, truth, *boxes).write(tallies)


def list_objects(
    split: str, annotations: list[Path], synonyms: Path, captions: Path, objects: Path
) -> None:
    held = true_objects(read_captions(captions, split), annotations, Synonyms.read(synonyms))
    OBJECTS.write(objects, photos={id: sorted(names) for id, names in held.items()})


def score_hallucination(predictions: Path, objects: Path, synonyms: Path, tallies: Path) -> None:
    held = {id: set(names) for id, names in OBJECTS.read(objects)["photos"].items()}
    tally_hallucination(read_predictions(predictions), held, Synonyms.read(synonyms)).write(tallies)
