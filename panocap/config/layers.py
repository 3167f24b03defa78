"""Laying one piece of YAML over another."""

from typing import Any

from panocap.runtime.errors import PanocapError, bullets

RENAMED = {"rate": "learning_rate", "average": "ema"}  # The former names of two keys.


def laid_over(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    if "kind" in base and own.get("kind", base["kind"]) != base["kind"]:
        return own  # A segmenter of another kind has other keys.
    return base | {key: laid_over(base.get(key), value) for key, value in own.items()}


def with_nulls(value: Any) -> Any:
    """Nested `--config` values arrive as strings. Pydantic converts all of them but null."""
    if isinstance(value, dict):
        return {key: with_nulls(item) for key, item in value.items()}
    return None if value in ("null", "None", "~") else value


def invalid(*problems: str) -> PanocapError:
    return PanocapError(f"The config is not valid:{bullets(problems)}\nSee config/README.md.")
