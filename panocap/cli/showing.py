"""A result as text, as JSON and on a page, for `panocap caption` and `panocap ground`."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from panocap.api import PanocapError, Result
from panocap.data.finder import is_photo

_GENERATOR = b'<meta name="generator" content="panocap">'
# The pages of panocap 0.1 have no such mark, and are known by their style sheet.
_FIRST_STYLE = re.compile(
    rb"<style>\s*:root { color-scheme: light dark; font: 16px/1.4 system-ui, sans-serif;"
    rb".*?max-width: 85rem;.*?\.frame .*?\.word ",
    re.S,
)


def check_page(path: Path) -> None:
    """Only panocap's own page may be replaced, and no photo by a slip such as `--html *.jpg`."""
    is_replaceable = not path.exists()
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(4000)
        is_replaceable = not start or _GENERATOR in start or bool(_FIRST_STYLE.search(start))
    if is_photo(path.name) or not is_replaceable:
        raise PanocapError(
            f"--html would write a page over {path}, which is not one of panocap's pages. "
            "Give the page a name of its own, as in `--html captions.html`."
        )


def as_line(result: Result, several: bool, attention: bool) -> str:
    keys = ["error"] if result.error else ["caption", *["candidates"] * several]
    keys += ["regions", "words", "phrases"] * (attention and not result.error)
    fields = asdict(result)
    return json.dumps({key: fields[key] for key in ("path", *keys)})


def as_text(result: Result, several: bool, attention: bool) -> str:
    name = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(result.path))
    lines = [f"{name}\t{f'ERROR: {result.error}' if result.error else result.caption}"]
    for each in result.candidates if several else []:
        note = f"log-probability {each.log_probability:.2f}" + ", cut off" * (not each.finished)
        lines.append(f"  {each.score:7.2f}  {each.caption}  ({note})")
    labels = [region.label for region in result.regions]
    for word in result.words if attention else []:
        top = sorted(zip(word.weights, labels, strict=True), reverse=True)[:3]
        lines.append(f"  {word.text:<14}" + ", ".join(f"{label} {w:.0%}" for w, label in top))
    for phrase in result.phrases if attention else []:
        named = ", ".join(dict.fromkeys(labels[place] for place in phrase.regions))
        answer = f"{named} {phrase.confidence:.0%}" if phrase.regions else "no region"
        lines.append(f"  [{phrase.text}] {answer}")
    return "\n".join(lines)


def write_page(path: Path, results: Iterable[Result]) -> None:
    from panocap.report.cards import result_card  # Most runs do without the templates.
    from panocap.report.review import write_captions

    write_captions(path, map(result_card, results))
