"""What a checked data set holds, in numbers to choose a threshold by."""

import heapq
import re
from collections import Counter
from typing import Any

from panocap.evaluation.tables import markdown
from panocap.grounding.claims import bare

_WORST, _LISTED, _COUNTED = 100, 20, 200_000


class Summary:
    def __init__(self, threshold: float) -> None:
        self.threshold, self.checked, self.empty = threshold, 0, 0
        self.kept = dict.fromkeys(sorted({0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, threshold}), 0)
        self.absent: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self._worst: list[tuple[float, int, Any]] = []

    def add(self, result: Any) -> None:
        """A `panocap.api.Result`."""
        if result.error:  # Errors of one kind differ in the paths and numbers that they name.
            self.errors[re.sub(r"\S*[/\d]\S*|\S+\.\w+", "...", result.error)] += 1
            return
        self.checked += 1
        self.empty += not result.phrases
        least = min((phrase.present for phrase in result.phrases), default=1)
        for threshold in self.kept:
            self.kept[threshold] += least >= threshold
        self.absent.update({bare(phrase.text) for phrase in result.phrases if not phrase.regions})
        if len(self.absent) > _COUNTED:  # The rare ones would never be listed.
            self.absent = Counter(dict(self.absent.most_common(_COUNTED // 2)))
        push = heapq.heappushpop if len(self._worst) == _WORST else heapq.heappush
        push(self._worst, (-result.support, -self.checked, result))

    def worst(self) -> list[Any]:
        return [result for *_, result in sorted(self._worst, reverse=True)]

    def markdown(self) -> str:
        total = max(1, self.checked)
        kept = [
            {
                "threshold": f"{t:g}" + " (chosen)" * (t == self.threshold),
                "captions": n,
                "share": f"{n / total:.1%}",
            }
            for t, n in self.kept.items()
        ]
        absent = [{"phrase": text, "captions": n} for text, n in self.absent.most_common(_LISTED)]
        errors = [{"error": text, "rows": n} for text, n in self.errors.most_common(_LISTED)]
        sections = {
            "Captions whose phrases all reach a threshold": kept,
            f"The phrases that are most often below {self.threshold:g}": absent,
            "Errors": errors,
        }
        text = (
            f"# Checked captions\n\n{self.checked:,} captions were checked, and "
            f"{self.errors.total():,} rows have an error. {self.empty:,} captions have no phrase, "
            "and pass at any threshold.\n"
        )
        for title, rows in sections.items():
            text += f"\n## {title}\n\n{markdown(rows).strip() if rows else 'None.'}\n"
        return text
