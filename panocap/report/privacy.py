"""Pages are passed on, so they show no password and nothing of their author's folders."""

import os
import re
from pathlib import Path
from typing import Any

_PASSWORD = re.compile(r"(?<=\w:/)(/?)(?:[^/\s:]*:\S*|[^/\s]*)@")  # `Path` drops a URL's second /.
_QUERY = re.compile(r"(://[^\s?]*)\?\S*")  # A signed link has its secret here.
_WORD_START = r"""(?<![^\s'"(\[=,])"""
# Folders may have spaces in their names, so they run to the line's last separator.
_FOLDERS = re.compile(_WORD_START + r"(?:file:/|/|[A-Za-z]:[\\/]|\\\\)(?=\S)(?:.*[\\/])?")


def without_secrets(value: Any) -> Any:
    """A text, or nested settings. A path outside the working folder keeps only its last name."""
    if isinstance(value, dict):
        return {without_secrets(key): without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_secrets, value))
    if not isinstance(value, str):
        return value
    text = _QUERY.sub(r"\1", _PASSWORD.sub(r"\1", value))
    text = re.sub(_WORD_START + re.escape(f"{Path.cwd()}{os.sep}"), "", text)
    return _FOLDERS.sub(".../", text)
