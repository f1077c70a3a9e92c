"""An evaluation's scores, as a table and as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .scores import METRICS, Scores
from .withheld import mean


class Case(NamedTuple):
    protocol: str
    method: str


@dataclass
class Results:
    scores: dict[Case, dict[str, dict[int, Scores]]] = field(default_factory=dict)
    """For each case, clip and withheld frame."""

    def overall(self, case: Case) -> Scores:
        """Every clip counts the same."""
        return mean(mean(frames.values()) for frames in self.scores[case].values())

    def rows(self) -> Iterator[list[str]]:
        """The headings come first."""
        yield ["Test", "Method", "Clip", *METRICS.values()]
        for case, clips in self.scores.items():
            means = [(name, mean(frames.values())) for name, frames in clips.items()]
            for name, scores in means + [("Mean", self.overall(case))] * (len(clips) > 1):
                yield [*case, name, *(shown(metric, scores[metric]) for metric in METRICS)]

    def table(self) -> str:
        return table(list(self.rows()))

    def to_json(self, more: Sequence[object] = ()) -> str:
        def of_clip(frames: dict[int, Scores]) -> dict[str, object]:
            each = [{"frame": n, **scores} for n, scores in frames.items()]
            return {"mean": mean(frames.values()), "frames": each}

        cases = [
            {
                "test": case.protocol,
                "method": case.method,
                "mean": self.overall(case),
                "clips": {name: of_clip(frames) for name, frames in clips.items()},
            }
            for case, clips in self.scores.items()
        ]
        return json.dumps([*cases, *more], indent=1) + "\n"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def shown(metric: str, score: float) -> str:
    return f"{score:.{2 if metric in ('psnr', 'worst') else 4}f}"
