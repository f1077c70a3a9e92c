"""Whether each track, tag or item of side data is kept, converted or left out."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrackOutcome:
    subject: str
    outcome: Literal["kept", "converted", "left out"]
    detail: str = ""
    """What it is converted to, or why it is left out."""

    def __str__(self) -> str:
        separator = ": " if self.outcome == "left out" else " "
        return f"its {self.subject} is {self.outcome}{separator * bool(self.detail)}{self.detail}"
