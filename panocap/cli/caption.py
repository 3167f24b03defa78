"""`panocap caption` and `panocap ground`."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product, takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from panocap import api
from panocap.api import PanocapError, Result
from panocap.cli.ledger import stamp_of
from panocap.cli.outputs import Output, only_writer, place_of
from panocap.cli.showing import as_line, as_text, check_page, write_page
from panocap.cli.sidecars import Sidecars
from panocap.config.bases import base_in, check_base
from panocap.config.starting import SHIPPED, model_files
from panocap.data.finder import is_photo
from panocap.data.user_images import expand, load
from panocap.io.files import digest
from panocap.io.weights import network_digest
from panocap.runtime.errors import some
from panocap.runtime.progress import track


def caption(html: Path | None, output: Path | None, **options: Any) -> int:
    if output and output.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
        raise PanocapError(f"--output cannot write {output}. Name a .csv or a .jsonl file.")
    is_csv = output and output.suffix.lower() == ".csv"
    for flag, is_given in ("--attention", options["attention"]), ("--best", options["best"] > 1):
        if is_given and is_csv and not options["as_json"]:
            raise PanocapError(
                f"{output} has no column for the results of {flag}. Name a .jsonl file, or leave "
                f"out {flag}."
            )
    if html:
        check_page(html)
    if html and output and html.resolve() == output.resolve():
        raise PanocapError(f"--html and --output both name {html}. Give each a name of its own.")
    with ExitStack() as locks:
        for path in filter(None, (output, html)):
            locks.enter_context(only_writer(path))
        return _caption(html=html, output=output, **options)


def _caption(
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
    models, photos = _models_and_photos([first, *rest])
    written = {place_of(path) for path in (html, output) if path}
    files = [file for file in map(str, expand(photos)) if place_of(file) not in written]
    # The device is no setting: a run may well go on on another machine.
    settings = {key: v for key, v in options.items() if v or key not in ("detail", "prompt")}
    settings |= {key: loading[key] for key in ("segmenter", "precision")}
    if output or sidecar:
        settings["model"] = _model_digests(models)
    line = partial(as_line, **detail)
    table = Output(output, resume, line, settings | {"attention": attention}) if output else None
    sidecars = Sidecars(settings) if sidecar else None
    stores: list[Sidecars | Output] = [store for store in (sidecars, table) if store]
    todo = files
    if resume:
        for store, file in product(stores, files):
            store.review(file)
        todo = [file for file in files if not (table and table.error_of(file))]
        todo = [file for file in todo if not all(store.has(file) for store in stores)]
        print(f"{len(files) - len(todo):,} of {len(files):,} files were done", file=sys.stderr)
    failed = sum(bool(table.error_of(file)) for file in files) if table else 0
    stamps = {file: stamp_of(file) for file in todo}

    def delivered() -> Iterator[Result]:
        """Nothing is loaded before the first result is asked for, so a bad --html fails at once."""
        nonlocal failed
        from panocap.runtime.devices import keep_freed_memory  # PyTorch is slow to import.

        keep_freed_memory()
        captioner = api.Captioner.load(models or None, **loading)
        results = captioner.stream(
            todo, attention=attention or bool(html), phrases=False, **options
        )
        for result in _tracked(results, len(todo)):
            failed += result.error is not None
            for store in stores:
                store.add(result, stamps.get(str(result.path), ""))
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
        kept = some(dict.fromkeys(sidecars.kept))
        print(f"These were there, and are left as they are: {kept}", file=sys.stderr)
    if table:
        print(f"The captions are in {output}", file=sys.stderr)
    if failed:
        print(f"{failed:,} of {len(files):,} files could not be captioned", file=sys.stderr)
    return int(failed > 0)


def _models_and_photos(names: list[str]) -> tuple[list[str], list[str]]:
    """The first of several is a model unless it is plainly photos, so that a typo is caught."""
    models = list(takewhile(_is_model_name, names))
    if names[1:] and not models and not _is_photos(names[0]):
        models = names[:1]
    if models == names:
        raise PanocapError(f"There is nothing for {some(models)} to caption. Name some photos.")
    return models, names[len(models) :]


def _is_model_name(name: str) -> bool:
    """A folder of photos that is called `starter` or `default` stays photos."""
    is_shipped = name in SHIPPED and not Path(name).exists()
    return is_shipped or name.endswith(".safetensors") or bool(base_in(name))


def _is_photos(name: str) -> bool:
    if Path(name).is_dir() or name.endswith("/") or is_photo(name):
        return True
    return not isinstance(load(name)[1], PanocapError)


def _model_digests(models: list[str]) -> list[str]:
    """A model is known by its content: it may be moved, and training replaces it in its place."""
    if len(models) == 1 and (base := base_in(models[0])):
        check_base(base)
        return [network_digest(base)]
    return [digest(path) for path in (model_files(models) if models else [SHIPPED["default"]])]


def _tracked(results: Iterable[Result], total: int) -> Iterable[Result]:
    """A bar on a terminal, and lines in a log. Both show the rate and the time left."""
    if sys.stderr.isatty():
        return tqdm(results, total=total, unit="photo", smoothing=0, leave=total > 1)
    return track(results, "photos", total)


def ground(
    first: str, second: str, third: str | None, as_json: bool, html: Path | None, **loading: Any
) -> int:
    model, photo, text = (None, first, second) if third is None else (first, second, third)
    if _is_model_name(photo) or is_photo(model or "") or (not model and is_photo(text)):
        raise PanocapError('Give one photo and a text in quotes, as in: dog.jpg "a brown dog"')
    if html:
        check_page(html)
    result = api.Captioner.load(model or SHIPPED["starter"], **loading).ground(photo, text)
    print((as_line if as_json else as_text)(result, several=False, attention=True))
    if html:
        write_page(html, [result])
    return int(result.error is not None)
