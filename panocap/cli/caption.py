"""`panocap caption`."""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from panocap.api import Captioner, Result
from panocap.data.user_images import expand, load
from panocap.io.files import replacing
from panocap.report import viewer


def run(
    model: Path,
    photos: list[str],
    as_json: bool,
    html: Path | None,
    segmenter: str | None,
    attention: bool,
    device: str,
    precision: str,
    **search: Any,
) -> int:
    files, failed = list(expand(photos)), 0
    with ExitStack() as stack:
        page = None
        if html:
            partial = stack.enter_context(replacing(html))
            page = stack.enter_context(partial.open("w", encoding="utf-8", errors="replace"))
            page.write(viewer.start("Captions") + viewer.HINT + "<main>")
        captioner = Captioner.load(model, segmenter=segmenter, device=device, precision=precision)
        results = captioner.stream(files, attention=attention or bool(html), **search)
        for result in tqdm(results, total=len(files), unit="photo", disable=None, smoothing=0):
            failed += result.error is not None
            tqdm.write((_json if as_json else _text)(result, search["best"] > 1, attention))
            sys.stdout.flush()
            if page:
                page.write(_figure(result))
        if page:
            page.write(viewer.END)
    if failed:
        print(f"{failed:,} of {len(files):,} files could not be captioned", file=sys.stderr)
    return int(failed > 0)


def _json(result: Result, several: bool, attention: bool) -> str:
    keys = ["error"] if result.error else ["caption", *["candidates"] * several]
    keys += ["regions", "words"] * (attention and not result.error)
    fields = asdict(result)
    return json.dumps({key: fields[key] for key in ("path", *keys)})


def _text(result: Result, several: bool, attention: bool) -> str:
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
    return "\n".join(lines)


def _figure(result: Result) -> str:
    path = str(result.path)
    picture = result.error or load(path)[1]
    if not isinstance(picture, Image.Image):
        return viewer.failure(path, str(picture))
    kinds = np.array([region.kind for region in result.regions], str)
    table = np.array([word.weights for word in result.words]).reshape(len(result.words), len(kinds))
    layers = {kind: [r for r in result.regions if r.kind == kind] for kind in dict.fromkeys(kinds)}
    weights = {kind: table[:, kinds == kind] for kind in layers}
    return viewer.figure(
        path, picture, layers, viewer.words([w.text for w in result.words], weights)
    )
