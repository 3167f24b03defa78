"""The tagger's training sentences: those of Flickr30k Entities, and those of `frames.yaml`."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

import yaml

from panocap.data.nouns import stem
from panocap.data.phrases import Sentence
from panocap.grounding.claims import Span, bare

GRAMMAR = Path(__file__).with_name("frames.yaml")
Marked = tuple[str, list[Span]]


class Frames:
    def __init__(self, sentences: Sequence[Sentence], class_names: Sequence[str]) -> None:
        rules = yaml.safe_load(GRAMMAR.read_bytes())
        self.rules = {key: text.replace("| ", "|").split("|") for key, text in rules.items()}
        unseen = ("abstract", "region", "hand", "colour", "one", "many", "pronoun")
        self._unseen = {stem(text.split()[-1]) for key in unseen for text in self.rules[key]}
        self.annotated = [(s.text, self._claims(s)) for s in sentences]
        self.rules["named"] = list(class_names)
        self.rules["seen"] = [t[a:b].lower() for t, spans in self.annotated for a, b in spans]
        self.rules["caption"] = [_bracketed(*marked) for marked in self.annotated]

    def _claims(self, sentence: Sentence) -> list[Span]:
        """Entities also marks "a sunny day", and all of "a picture of a dog"."""
        spans = []
        for start, end in sentence.spans:
            for cut in re.finditer(r"(\w+) of |[,;:] ", sentence.text[start:end]):
                if not cut[1] or stem(cut[1].lower()) in self._unseen:
                    start = end - len(cut.string) + cut.end()
            words = bare(sentence.text[start:end]).split()
            spans += [(start, end)] * bool(words and stem(words[-1]) not in self._unseen)
        return spans

    def draw(self, random: Random) -> Marked:
        text = "<sentence>"
        while "<" in text:
            text = re.sub(r"<(\w*)>?", lambda m: random.choice(self.rules.get(m[1], [""])), text)
        text = re.sub(r"\ba (?=\[?[aeio])", "an ", re.sub(r"(sh|ch|x)s\b", r"\1es", text))
        text = re.sub(r"(?<=[\w\]])(?=\[)", " ", text)
        plain, spans = "", []
        for n, part in enumerate(re.split(r"[\[\]]", text)):
            spans += [(len(plain), len(plain) + len(part))] * (n % 2)
            plain += part
        return plain, spans


def _bracketed(text: str, spans: list[Span]) -> str:
    for start, end in reversed(spans):
        text = f"{text[:start]}[{text[start:end]}]{text[end:]}"
    return text.rstrip(" .")
