"""From bytes to text."""

import chardet

from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows, Excel and Macs write. Each rarer candidate makes a short file easier to mistake.
_CODE_PAGES = (
    *(f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))),
    *("gb18030", "big5", "mac-roman"),
)
_LEAST_CONFIDENCE = 0.02
# How many times likelier than any other reading a code page must be. Western text is mostly
# ASCII, so chardet's scores for its code pages lie closer together.
_LEAD, _WESTERN_LEAD = 2, 1.25


def decode_text(content: bytes, name: object = "a file") -> str:
    """Stops where the encoding is unsure. A code page is still a guess, so a warning names it."""
    best, *others = chardet.detect_all(
        content,
        ignore_threshold=True,
        max_bytes=len(content) or 1,
        include_encodings=_UNICODE + _CODE_PAGES,
    )
    encoding = best["encoding"] or "utf-8"
    text = content.decode(encoding, "replace")
    sure = text.count("\ufffd") <= content.count("\ufffd".encode())
    if sure and encoding.lower() not in _UNICODE:
        rivals = (o for o in others if content.decode(o["encoding"] or "utf-8", "replace") != text)
        rival = next((other["confidence"] for other in rivals), 0)
        lead = _WESTERN_LEAD if encoding in ("Windows-1252", "MacRoman") else _LEAD
        sure = best["confidence"] >= max(_LEAST_CONFIDENCE, lead * rival)
        # One stray byte makes chardet take UTF-8 for a code page, with full confidence.
        letters = [c for c in content.decode("utf-8", "replace") if not c.isascii()]
        sure = sure and letters.count("\ufffd") > len(letters) / 2
    if not sure:
        line = content.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise PanocapError(
            f"{name} is not UTF-8 at line {line}, and its encoding cannot be told for sure. "
            'Check that line, and save the file as UTF-8 (in Excel, as "CSV UTF-8").'
        )
    if encoding.lower() not in _UNICODE:
        log.warning(f"{name} is read as {encoding}. If its letters look wrong, save it as UTF-8")
    return text
