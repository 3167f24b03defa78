"""Matching the photos that captions and masks name with the files that there are."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from panocap.io.containers import open_container
from panocap.runtime.errors import PanocapError, some

File = tuple[str, str]  # A root, and a name in it.
_SIDECARS = (".txt", ".json", ".xml", ".xmp", ".csv")


class Finder:
    """Finds a file by its path, as another system or a spreadsheet may have spelt it."""

    def __init__(self, files: Iterable[File]) -> None:
        self._files = files

    @cached_property
    def _index(self) -> tuple[dict[str, list[File]], dict[str, list[File]]]:
        """Files by name and by name without its ending. Archives are not opened until needed."""
        by_name, by_stem = defaultdict(list), defaultdict(list)
        for file in self._files:
            name = _parts(file[1])[-1]
            by_name[name].append(file)
            if not name.endswith(_SIDECARS):
                by_stem[name.rpartition(".")[0]].append(file)
        return by_name, by_stem

    @classmethod
    def over(cls, roots: Iterable[Path]) -> "Finder":
        return cls((str(root), name) for root in roots for name in open_container(root).names)

    def find(self, *spellings: str) -> File | None:
        """The file for the first spelling that fits one. Where several fit, it does not guess."""
        by_name, by_stem = self._index
        for spelling in spellings:
            parts = _parts(spelling)
            named = by_name.get(parts[-1]) or by_stem.get(parts[-1], [])
            files = [file for file in named if file[1] == spelling] or _closest(named, parts)
            if len(files) > 1:
                names = some(name for _, name in files)
                raise PanocapError(f"{spelling} could be any of {names}. Give its whole path.")
            if files:
                return files[0]
        return None


def _parts(path: str) -> list[str]:
    folded = normalize("NFC", path).casefold().replace("\\", "/")
    return [part for part in folded.split("/") if part not in ("", ".")] or [""]


def _closest(files: list[File], parts: list[str]) -> list[File]:
    """The files that share the most folders with `parts`, from the end, and contradict none."""
    shared = defaultdict(list)
    for file in files:
        pairs = list(zip(_parts(file[1])[-2::-1], parts[-2::-1], strict=False))
        if all(ours == theirs for ours, theirs in pairs):
            shared[len(pairs)].append(file)
    return shared[max(shared)] if shared else []
