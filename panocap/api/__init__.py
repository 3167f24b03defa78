"""panocap's public Python API: captioning photos, and reading a finished run.

>>> from panocap.api import Captioner
>>> for result in Captioner.load().caption(["holiday/", "cat.jpg"]):
...     print(result.path, result.caption or result.error)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from panocap.api.result import Candidate, Result, Segment, Word
from panocap.data.chunks import Phrase
from panocap.runtime.errors import PanocapError

if TYPE_CHECKING:
    from panocap.api.captioner import Captioner

__all__ = ["Candidate", "Captioner", "PanocapError", "Phrase", "Result", "Segment", "Word"]


def __getattr__(name: str) -> type:
    """One of these needs PyTorch and the other pandas, and each takes seconds to import."""
    if name not in ("Captioner", "Run"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{name.lower()}"), name)
