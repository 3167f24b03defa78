"""`panocap ground`."""

from pathlib import Path
from typing import Any

from panocap import api
from panocap.cli.caption import is_model_name
from panocap.cli.showing import as_line, as_text, check_page, write_page
from panocap.data.finder import is_photo


def run(
    first: str, second: str, third: str | None, as_json: bool, html: Path | None, **load: Any
) -> int:
    model, photo, text = (None, first, second) if third is None else (first, second, third)
    if is_model_name(photo) or is_photo(model or "") or (not model and is_photo(text)):
        raise api.PanocapError('Give one photo and a text in quotes, as in: dog.jpg "a brown dog"')
    if html:
        check_page(html)
    result = api.Captioner.load(model, **load).ground(photo, text)
    print((as_line if as_json else as_text)(result, several=False, attention=True))
    if html:
        write_page(html, [result])
    return int(result.error is not None)
