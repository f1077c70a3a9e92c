"""What becomes of each thing in a source."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrackOutcome:
    subject: str
    outcome: Literal["kept", "converted", "left out"]
    detail: str = ""
    """What it is converted to, or why it is left out."""

    def __str__(self) -> str:
        joint = ": " if self.outcome == "left out" else " "
        return f"its {self.subject} is {self.outcome}{joint * bool(self.detail)}{self.detail}"
