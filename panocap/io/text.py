"""From bytes to text."""

import chardet

from panocap.runtime.progress import log

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows, Excel and Macs write. Each rarer candidate makes a short file easier to mistake.
_CODE_PAGES = (
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5", "mac-roman"),
)


def decode_text(content: bytes, name: object = "a file") -> str:
    """A code page can only be guessed, so the guess is logged under the file's `name`."""
    found = chardet.detect(
        content, max_bytes=len(content) or 1, include_encodings=_UNICODE + _CODE_PAGES
    )
    encoding = found["encoding"] or "utf-8"
    if encoding.lower() not in _UNICODE:
        log.warning(f"{name} is read as {encoding}. If its letters look wrong, save it as UTF-8")
    return content.decode(encoding, "replace")
