"""Which column of a user's table is the photo, which the caption and which the split."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import PurePosixPath
from statistics import median
from unicodedata import normalize

import pandas as pd

from panocap.data.finder import PHOTO, Finder, is_photo
from panocap.runtime.errors import PanocapError, some

MAX_COLUMNS = 1000
# What every table becomes, a row to a caption.
# `id` is a photo's id where its format has one, and `number` is what predictions may go by.
FIELDS = ("place", "image", "folder", "id", "number", "split", "caption")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Names without case, spaces or punctuation. Earlier ones win.
_PICTURE = "(image|img|photo|picture)"
_PHOTO_NAMES = (
    f"{_PICTURE}?(filename|file)",
    f"{_PICTURE}(name|path)",
    f"{_PICTURE}s?",
    "(file)?path",
)
_ID_NAMES = ("(image|img|photo)id", "name", "id")
_CAPTION_WORD = "(image|photo)?{}s?(text|str)?\\d*"
_CAPTION_NAMES = tuple(map(_CAPTION_WORD.format, ("caption", "sentence", "description", "text")))
_LESSER_NAMES = tuple(
    map(_CAPTION_WORD.format, ("comment", "reference", "raw", "alt", "(answer|response|output)"))
)
_SPLIT_NAMES = ("(data|dataset)?split", "(sub)?set", "partition")
# Such as caption_en, but not caption_author.
_QUALIFIED = r"(?!.*(id|author|by|source|date|type|lang|language|status|model|token)s?$)"
_QUALIFIED += ".*(caption|sentence|description).*"
_PREDICTED = "caption|(pred|generat|hypothes).*|output|response"


class NoCaptionsError(PanocapError):
    """A table of something else, which is passed over where other tables have captions."""


@dataclass
class Table:
    """Rows under their places, such as "line 5". A cell that a row lacks is NaN."""

    frame: pd.DataFrame
    form: str  # "text", "xlsx", "json" or "karpathy"
    name: str = ""  # Of the sheet or the JSON key, where a file has several tables.
    headed: bool = True  # If not, the columns are named 1, 2, and so on.
    given: dict[str, list[str]] = field(default_factory=dict)  # Roles that the format fixes.
    problems: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # Reasons and places.


@dataclass
class Roles:
    columns: dict[str, list[str]]  # For image, caption, split, id, number and folder.
    notes: list[str]
    guessed: bool  # Whether only its content speaks for the caption.


def as_text(value: object) -> str:
    """A cell as it is shown: a photo numbered 7 is not 7.0."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value != value else str(value).strip()


def split_word(cell: str) -> str:
    return normalize("NFKC", cell).lower().strip(" .\t\u200b")


def split_in(path: str) -> str:
    """The split in a name such as val2017/1.jpg or TrainImages.txt, if it holds exactly one."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", path)
    splits = {SPLIT_WORDS[word.lower()] for word in words if word.lower() in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else ""


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"\([^()]*\)|[\W_]", "", normalize("NFKC", name[:200]).lower())


def _matching(names: Iterable[str], *patterns: str) -> list[str]:
    """The names that fit a pattern, those of earlier patterns first."""
    plain = {name: _plain(name) for name in names}
    return [name for p in patterns for name in plain if re.fullmatch(p, plain[name])]


def _best(names: Sequence[str], *patterns: str) -> list[str]:
    """The names that fit the first pattern that any fits."""
    return next(filter(None, (_matching(names, pattern) for pattern in patterns)), [])


def photo_columns(names: Iterable[str]) -> list[str]:
    return _matching(names, *_PHOTO_NAMES, *_ID_NAMES)


def caption_columns(names: Sequence[str]) -> list[str]:
    """The likeliest, by their names alone."""
    return _best(names, *_CAPTION_NAMES, _QUALIFIED, *_LESSER_NAMES)


def assign_roles(
    table: Table, chosen: Mapping[str, list[str]], finder: Finder | None, predicted: bool = False
) -> Roles:
    """`chosen` has the user's own choices. Where names and content leave a doubt, it asks."""
    frame, notes = table.frame, []
    samples = {name: _sample(frame[name]) for name in frame}
    columns = {**table.given, **chosen}
    if "image" not in columns:
        columns["image"] = _image(table, samples, finder)
        if table.headed and not photo_columns(columns["image"]):
            notes.append(f"the photos are taken from the column {columns['image'][0]}")
    if "split" not in columns:
        columns["split"] = _split(table, samples)
    guessed = False
    if "caption" not in columns:
        taken = {name for names in columns.values() for name in names}
        free = {name: cells for name, cells in samples.items() if name not in taken}
        texts = _text_columns(free)
        named = (predicted and _matching(texts, _PREDICTED)) or _captions_by_name(frame, texts)
        named = named or _captions_by_name(frame, list(free))
        columns["caption"] = named or _captions_by_content(table, {n: free[n] for n in texts})
        _check_captions(frame, columns["caption"])
        if guessed := table.headed and not named:
            notes.append(f"the captions are taken from the column {columns['caption'][0]}")
        others = [name for name in _matching(texts, _QUALIFIED) if name not in columns["caption"]]
        if others and not predicted:
            notes.append(f"the captions are {some(columns['caption'])}, and not {some(others)}")
    # A prediction's `id` may just count the predictions.
    numbers = ("cocoid", *_ID_NAMES[: 1 if predicted else None])
    columns["number"] = _best(list(frame), *numbers)[:1]
    columns["folder"] = _best(list(frame), f"{_PICTURE}?(folder|dir|directory)|filepath")[:1]
    return Roles(columns, notes, guessed)


def _sample(column: pd.Series) -> list[str]:
    cells = (cell for value in column for cell in (value if isinstance(value, list) else [value]))
    return list(islice(filter(None, map(as_text, cells)), 200))


def _paths(cells: list[str]) -> bool:
    return sum(map(is_photo, cells)) > len(cells) / 2


def _text_columns(samples: dict[str, list[str]]) -> list[str]:
    """Those that may hold captions. An empty one may: its rows are then reported."""

    def is_text(name: str, cells: list[str]) -> bool:
        worded = any(c not in ("True", "False") and any(map(str.isalpha, c)) for c in cells)
        return not cells or _plain(name) == "caption" or (worded and not _paths(cells))

    texts = {name: _length(cells) for name, cells in samples.items() if is_text(name, cells)}
    # Beside sentences, a column such as caption_quality gives itself away by its single words.
    labels = set(_matching(texts, _QUALIFIED)) - set(_matching(texts, *_CAPTION_NAMES))
    sentences = max(texts.values(), default=0) > 1
    return [n for n, length in texts.items() if not (sentences and length == 1 and n in labels)]


def _length(cells: list[str]) -> float:
    """The usual number of words, counting two characters for one where there are no spaces."""
    lengths = [max(len(c.split()), len(re.findall("[\u0e00-\u9fff]", c)) // 2) for c in cells]
    return median(lengths or [0])


def _image(table: Table, samples: dict[str, list[str]], finder: Finder | None) -> list[str]:
    frame = table.frame
    named = photo_columns(samples) if table.headed else []
    paths = [name for name, cells in samples.items() if _paths(cells)]
    rivals = [name for name in named if name in paths]
    # Beside paths, an `id` is a task's number. So may an `image_id` be, but only photos can tell.
    if not rivals and not _matching(named, *_PHOTO_NAMES, *_ID_NAMES[: 0 if finder else 1]):
        rivals = paths
    if finder and named:  # Links to where the photos came from are not the photos.
        rivals = [name for name in rivals if any(map(finder.fits, samples[name]))]
    best = named[0] if named else ""
    if rivals and best not in paths and not any(_same_photos(frame, best, n) for n in rivals):
        if rivals[0] not in named and not all(_same_photos(frame, rivals[0], n) for n in rivals):
            raise _ambiguous("image", rivals)
        best = rivals[0]
    if not best and not table.headed:
        best = "1"
    if not best:
        raise _lacking(frame, "image")
    for name in paths:  # Only the fuller path tells x/1.jpg from y/1.jpg.
        if name != best and _same_photos(frame, best, name) and _finer(frame, name, best):
            best = name
    return [best, *_other_spellings(frame, [best], named)]


def _same_photos(frame: pd.DataFrame, one: str, other: str) -> bool:
    def stem(cell: object) -> str:
        return re.sub(f"(?i){PHOTO}$", "", PurePosixPath(as_text(cell).replace("\\", "/")).name)

    if not one:
        return False
    return all(stem(a) == stem(b) for a, b in frame[[one, other]].head(200).dropna().to_numpy())


def _finer(frame: pd.DataFrame, one: str, other: str) -> bool:
    return len(set(map(as_text, frame[one]))) > len(set(map(as_text, frame[other])))


def _other_spellings(frame: pd.DataFrame, best: list[str], names: Iterable[str]) -> list[str]:
    """Keys that no record has beside the `best` are other records' words for the same."""
    filled = frame[best].notna().any(axis=1)
    return [name for name in names if name not in best and frame[name][filled].isna().all()]


def _split(table: Table, samples: dict[str, list[str]]) -> list[str]:
    if named := _best(list(samples), *_SPLIT_NAMES):
        return [named[0], *_other_spellings(table.frame, named[:1], named)]
    found = []
    for name, cells in samples.items():
        if cells and all(split_word(cell) in SPLIT_WORDS for cell in cells):
            several = len(set(map(as_text, table.frame[name])) - {""}) > 1
            if several or not table.headed or re.search("split|set|fold|phase", name, re.I):
                found.append(name)
    if len(found) > 1:
        raise _ambiguous("split", found)
    return found


def _captions_by_name(frame: pd.DataFrame, names: list[str]) -> list[str]:
    qualified = _matching(names, _QUALIFIED)
    if best := _best(names, *_CAPTION_NAMES):
        if not _matching(best, _CAPTION_NAMES[0]):  # Beside caption_en, text may be anything.
            best += [name for name in qualified if "caption" in _plain(name)]
        return best + _other_spellings(frame, best, _matching(names, *_CAPTION_NAMES))
    # A nested key, such as sentences.raw, is known by its last part.
    last = {name: name.rpartition(".")[2] for name in names}
    nested = _best(list(last.values()), *_CAPTION_NAMES, "raw")
    inner = [name for name in names if last[name] in nested and last[name] != name]
    preferred = [name for name in inner if name in qualified]
    return preferred or qualified or _best(names, *_LESSER_NAMES) or inner


def _captions_by_content(table: Table, texts: dict[str, list[str]]) -> list[str]:
    """Among other columns, such as a place or a photographer, captions are the longer texts."""
    shortest = 3 if table.headed and len(table.frame.columns) > 2 else 1
    asking = _matching(texts, ".*(question|instruction|user|human|system)s?")
    if shortest > 1:  # By itself, a prompt is what a generated picture shows.
        asking += _matching(texts, ".*prompts?")
    found = [name for name in texts if _length(texts[name]) >= shortest and name not in asking]
    if len(found) > 1:
        raise _ambiguous("caption", found)
    return found


def _check_captions(frame: pd.DataFrame, names: list[str]) -> None:
    """Several columns are fine if they are numbered, or if no row has two of them."""
    if not names:
        raise _lacking(frame, "caption")
    unnumbered = {re.sub(r"[\W\d_]", "", name.lower()) for name in names}
    numbers = {"".join(re.findall(r"\d+", name)) for name in names}
    numbered = len(numbers) == len(names) and _best(names, *_CAPTION_NAMES) == names
    if len(unnumbered) > 1 and not numbered and frame[names].notna().sum(axis=1).max() > 1:
        raise _ambiguous("caption", names)


def _cure(role: str, name: str) -> str:
    return f'with `--columns "{role}={name}"`, or with data.columns in the config'


def _ambiguous(role: str, names: list[str]) -> PanocapError:
    several = " Join several with +." if role == "caption" else ""
    return PanocapError(
        f"the {role} could be in any of the columns {some(names, 20)}. "
        f"Choose {_cure(role, names[0])}.{several}"
    )


def _lacking(frame: pd.DataFrame, role: str) -> NoCaptionsError:
    return NoCaptionsError(
        f"none of its columns ({some(frame, 20)}) looks like the {role}. "
        f"Name one {_cure(role, 'NAME')}."
    )
