"""`panocap ground`."""

from pathlib import Path
from typing import Any

from panocap.api import Captioner
from panocap.cli.caption import as_card, as_line, as_text, check_page
from panocap.report.viewer import write_captions


def run(model: Path, photo: str, text: str, as_json: bool, html: Path | None, **load: Any) -> int:
    if html:
        check_page(html)
    result = Captioner.load(model, **load).ground(photo, text)
    print((as_line if as_json else as_text)(result, several=False, attention=True))
    if html:
        write_captions(html, [as_card(result)])
    return int(result.error is not None)
