"""`panocap caption`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from panocap.api import Captioner, PanocapError, Result
from panocap.data.finder import is_photo
from panocap.data.user_images import expand, load
from panocap.report.viewer import Card, Failure, caption_card, write_captions


def run(
    model: Path,
    photos: list[str],
    as_json: bool,
    html: Path | None,
    segmenter: str | None,
    attention: bool,
    device: str,
    precision: str,
    trust: bool,
    **search: Any,
) -> int:
    files, failed = list(expand(photos)), 0

    def printed() -> Iterator[Result]:
        """Nothing is loaded before the first result is asked for, so a bad --html fails at once."""
        nonlocal failed
        captioner = Captioner.load(
            model, segmenter=segmenter, device=device, precision=precision, trust=trust
        )
        results = captioner.stream(files, attention=attention or bool(html), **search)
        for result in tqdm(results, total=len(files), unit="photo", disable=None, smoothing=0):
            failed += result.error is not None
            tqdm.write((as_line if as_json else as_text)(result, search["best"] > 1, attention))
            sys.stdout.flush()
            yield result

    if html:
        check_page(html)
        write_captions(html, map(as_card, printed()))
    else:
        for _ in printed():
            pass
    if failed:
        print(f"{failed:,} of {len(files):,} files could not be captioned", file=sys.stderr)
    return int(failed > 0)


def check_page(path: Path) -> None:
    """`--html *.jpg`, with the page's name forgotten, must not cost the first photo."""
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(100).lstrip().lower()
    is_page = path.is_file() and (not start or start.startswith((b"<!doctype html", b"<html")))
    if is_photo(path.name) or (path.exists() and not is_page):
        raise PanocapError(
            f"--html would write a page over {path}, which is not one. "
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
    if several:
        lines += [f"  {each.log_probability:7.2f}  {each.caption}" for each in result.candidates]
    for word in result.words if attention else []:
        ranked = sorted(
            zip(word.weights, (r.label for r in result.regions), strict=True), reverse=True
        )
        lines.append(
            f"  {word.text:<14}" + ", ".join(f"{label} {w:.0%}" for w, label in ranked[:3])
        )
    for phrase in result.phrases if attention else []:
        labels = ", ".join(dict.fromkeys(result.regions[place].label for place in phrase.regions))
        answer = f"{labels} {phrase.confidence:.0%}" if phrase.regions else "no region"
        lines.append(f"  [{phrase.text}] {answer}")
    return "\n".join(lines)


def as_card(result: Result) -> Card | Failure:
    path = str(result.path)
    picture = result.error or load(path)[1]
    if not isinstance(picture, Image.Image):
        return Failure(path, str(picture))
    texts, weights = [word.text for word in result.words], [word.weights for word in result.words]
    return caption_card(path, picture, result.regions, texts, weights)
