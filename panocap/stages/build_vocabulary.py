"""Keep the words that the training captions use often enough."""

from pathlib import Path

from panocap.data.entries import read_captions
from panocap.data.vocabulary import UNKNOWN, Vocabulary
from panocap.errors import PanocapError
from panocap.progress import log

_MANY_UNKNOWN = 0.1


def run(min_count: int, captions: Path, vocabulary: Path) -> None:
    texts = [tokens for entry in read_captions(captions, "train") for tokens in entry.tokens]
    words = Vocabulary.build(texts, min_count)
    if not words.words:
        raise PanocapError(
            f"No training word in {captions} occurs {min_count} times. Lower vocabulary.min_count."
        )
    ids = [id for text in texts for id in words.encode(text)]
    unknown = ids.count(UNKNOWN) / len(ids)
    log.info(f"{len(words.words):,} words, which leave {unknown:.1%} of the training text unknown")
    if unknown > _MANY_UNKNOWN:
        log.warning("that is a lot: a lower vocabulary.min_count would keep more words")
    words.write(vocabulary)
