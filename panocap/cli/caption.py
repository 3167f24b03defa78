"""`panocap caption`."""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from panocap import api
from panocap.api import PanocapError, Result
from panocap.cli.outputs import Output, Sidecars, place_of
from panocap.cli.showing import as_line, as_text, check_page, write_page
from panocap.data.finder import is_photo
from panocap.data.user_images import expand, load
from panocap.runtime.errors import some
from panocap.runtime.progress import track


def run(
    first: str,
    rest: list[str],
    as_json: bool,
    html: Path | None,
    output: Path | None,
    sidecar: bool,
    resume: bool,
    attention: bool,
    **options: Any,
) -> int:
    loading = {key: options.pop(key) for key in ("segmenter", "device", "precision", "trust")}
    detail = {"several": options["best"] > 1, "attention": attention}
    if resume and (html or not (output or sidecar)):
        raise PanocapError(
            "--resume goes on with --output or --sidecar, and cannot add to a page. Give one of "
            "the two, and no --html."
        )
    if html:
        check_page(html)
    models, photos = _models_and_photos([first, *rest])
    written = {place_of(path) for path in (html, output) if path}
    files = [file for file in map(str, expand(photos)) if place_of(file) not in written]
    table = Output(output, resume, partial(as_line, **detail)) if output else None
    sidecars = Sidecars() if sidecar else None
    todo = files
    if resume:
        todo = _unfinished(files, table, sidecars)
        print(f"{len(files) - len(todo):,} of {len(files):,} files were done", file=sys.stderr)
    failed = table.failures(files) if table else 0

    def delivered() -> Iterator[Result]:
        """Nothing is loaded before the first result is asked for, so a bad --html fails at once."""
        nonlocal failed
        from panocap.runtime.devices import keep_freed_memory  # PyTorch is slow to import.

        keep_freed_memory()
        captioner = api.Captioner.load(models or None, **loading)
        results = captioner.stream(todo, attention=attention or bool(html), **options)
        for result in _tracked(results, len(todo)):
            failed += result.error is not None
            if sidecars:
                sidecars.add(result)
            if table:
                table.add(result)
            if as_json or not table:
                tqdm.write((as_line if as_json else as_text)(result, **detail))
                sys.stdout.flush()
            elif result.error:
                tqdm.write(as_text(result, **detail), sys.stderr)
            yield result

    if html:
        write_page(html, delivered())
    elif todo:
        for _ in delivered():
            pass
    if sidecars and sidecars.kept:
        print(f"These were there, and are left as they are: {some(sidecars.kept)}", file=sys.stderr)
    if table:
        print(f"The captions are in {output}", file=sys.stderr)
    if failed:
        print(f"{failed:,} of {len(files):,} files could not be captioned", file=sys.stderr)
    return int(failed > 0)


def _models_and_photos(names: list[str]) -> tuple[list[str], list[str]]:
    """The first of several is a model unless it is plainly photos, so that a typo is caught."""
    models = list(takewhile(is_model_name, names))
    if names[1:] and not models and not _is_photos(names[0]):
        models = names[:1]
    if models == names:
        raise PanocapError(f"There is nothing for {some(models)} to caption. Name some photos.")
    return models, names[len(models) :]


def is_model_name(name: str) -> bool:
    return name.endswith(".safetensors")


def _is_photos(name: str) -> bool:
    if Path(name).is_dir() or name.endswith("/") or is_photo(name):
        return True
    return not isinstance(load(name)[1], PanocapError)


def _unfinished(files: list[str], table: Output | None, sidecars: Sidecars | None) -> list[str]:
    """A file that failed is tried again if it can be read by now."""
    if table:
        cured = (f for f in files if table.error_of(f) and not isinstance(load(f)[1], PanocapError))
        table.forget(cured)
    return [
        file
        for file in files
        if not (table and table.error_of(file))
        and not all(store.has(file) for store in (table, sidecars) if store)
    ]


def _tracked(results: Iterable[Result], total: int) -> Iterable[Result]:
    """A bar on a terminal, and lines in a log. Both show the rate and the time left."""
    if sys.stderr.isatty():
        return tqdm(results, total=total, unit="photo", smoothing=0, leave=total > 1)
    return track(results, "photos", total)
