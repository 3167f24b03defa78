"""True and false phrases for photos, made from their references and their lists of objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from string import ascii_lowercase

import torch
from torch import Tensor

from panocap.data.nouns import stem
from panocap.grounding.claims import Claim, claim_of
from panocap.grounding.fit import Question

_PHRASES, _NEIGHBOURS = 3, 60
_COLOURS = ("red", "green", "blue", "yellow", "white", "black", "brown", "pink", "purple", "gray")
# A word may be swapped for another of its group, if no reference has any of that one's names.
_SWAPS = (
    _COLOURS,
    ("man boy guy male", "woman girl lady female"),
    ("boy man guy male", "girl woman lady female"),
)


@dataclass(frozen=True)
class Described:
    claims: list[Claim]  # Of its references.
    objects: set[str] | None  # The classes that it holds, if they are known.
    overview: Tensor


def questions_for(
    photos: Sequence[Described], class_of: Callable[[str], str], random: Random
) -> list[list[Question]]:
    """False phrases come from like photos, since captioners invent what goes with a scene."""
    distinct = (
        list({c.noun.split()[-1]: c for c in photo.claims if c.noun}.values()) for photo in photos
    )
    true = [random.sample(claims, min(_PHRASES, len(claims))) for claims in distinct]
    for own, photo in zip(true, photos, strict=True):  # Colours need more examples than they get.
        own += _some([c for c in photo.claims if {*c.noun.split()[:-1]} & {*_COLOURS}], 1, random)
    # Made-up words lie near everything in the networks' embeddings, and so would seem present.
    lengths = random.choices(range(4, 10), k=len(photos) // 8 + 1)
    nonsense = [Claim("".join(random.choices(ascii_lowercase, k=length))) for length in lengths]
    overviews = torch.stack([photo.overview for photo in photos]).float()
    nearest = (overviews @ overviews.T).argsort(1, descending=True)[:, 1 : _NEIGHBOURS + 1].tolist()
    questions = []
    for photo, own, others in zip(photos, true, nearest, strict=True):
        said = {stem(word) for claim in photo.claims for word in claim.noun.split()}

        def is_false(claim: Claim, photo: Described = photo, said: set[str] = said) -> bool:
            if name := class_of(claim.noun):
                return photo.objects is not None and name not in photo.objects
            return stem(claim.noun.split()[-1]) not in said

        # References leave much unsaid, so a very like photo's phrase would often be true here too.
        lenders = [*others[_NEIGHBOURS // 3 :], *random.choices(range(len(photos)), k=len(others))]
        false = _some(
            [claim for n in lenders for claim in true[n] if is_false(claim)],
            min(_PHRASES, len(own)),
            random,
        )
        false += _some([swap for claim in own for swap in _swapped(claim, said)], 1, random)
        false += [random.choice(nonsense)] * (random.random() < 0.25)
        if (held := photo.objects) is not None:
            usual = [name for n in others for name in sorted((photos[n].objects or held) - held)]
            own = [*own, *map(claim_of, sorted(held))]
            false += _some(list(map(claim_of, usual)), len(held), random)
        answers = {Claim(c.noun, c.is_plural): c in own for c in (*false, *own)}
        questions.append([Question(*pair) for pair in answers.items()])
    return questions


def _some(claims: list[Claim], most: int, random: Random) -> list[Claim]:
    return list(dict.fromkeys(random.sample(claims, len(claims))))[:most]


def _swapped(claim: Claim, said: set[str]) -> list[Claim]:
    words = claim.noun.split()
    return [
        Claim(" ".join([*words[:place], new[0], *words[place + 1 :]]), claim.is_plural)
        for place, word in enumerate(words)
        for group in _SWAPS
        if any(word == names.split()[0] for names in group)
        for new in map(str.split, group)
        if said.isdisjoint(new)
    ]
