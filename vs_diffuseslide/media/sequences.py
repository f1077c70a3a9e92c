"""Image sequences, named by a pattern such as frames/%04d.png."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

from ..errors import Refusal
from ..timeline.mapping import MAX_RATIO

_NUMBER = re.compile(r"%(0[1-9])?d")
PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".dpx", ".exr", ".bmp", ".tga", ".webp")


@dataclass(frozen=True)
class Pattern:
    folder: Path
    prefix: str
    digits: int
    suffix: str

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None if the name has no `%d` or is an existing file. Only the last `%d` counts."""
        match = [None, *_NUMBER.finditer(path.name)][-1]
        if not match or path.suffix.lower() not in PICTURES or path.is_file():
            return None
        prefix, suffix = path.name[: match.start()], path.name[match.end() :]
        return cls(path.parent, prefix, int(match[1] or 1), suffix)

    def file(self, n: int) -> Path:
        return self.folder / f"{self.prefix}{n:0{self.digits}}{self.suffix}"

    def numbers(self) -> list[int]:
        """The frame numbers of the files that exist, sorted."""
        name = re.compile(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.suffix)}")
        paths = self.folder.iterdir() if self.folder.is_dir() else ()
        matches = ((path, name.fullmatch(path.name)) for path in paths)
        return sorted(int(m[1]) for path, m in matches if m and self.file(int(m[1])) == path)

    def files(self, gaps: bool = False) -> list[Path]:
        """A file for each number. With `gaps`, the one before stands in for one that is missing."""
        if not (numbers := self.numbers()):
            raise Refusal(f"there are no pictures named like {self.file(1)}")
        files = []
        for n, following in pairwise([*numbers, numbers[-1] + 1]):
            if following - n > (MAX_RATIO if gaps else 1):
                why = "too many to fill" if gaps else "`repair --frames auto` fills that"
                more = f", and {following - n - 2} after it" * (following - n > 2)
                raise Refusal(f"{self.file(n + 1)} is missing from the sequence{more}: {why}")
            files += [self.file(n)] * (following - n)
        return files


def files_of(path: Path) -> list[Path]:
    """The existing files that a name or a pattern stands for."""
    if pattern := Pattern.of(path):
        return [pattern.file(n) for n in pattern.numbers()]
    return [path] * path.exists(follow_symlinks=False)
