"""Numbered pictures, named by a pattern such as frames/%04d.png."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import Refusal

_NUMBER = re.compile(r"%(0[1-9])?d")
PICTURES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".dpx", ".exr", ".bmp", ".tga", ".webp")


@dataclass(frozen=True)
class Pattern:
    folder: Path
    before: str
    digits: int
    after: str

    @classmethod
    def of(cls, path: Path) -> Self | None:
        """None for a plain name, which any existing file has. An earlier `%d` is text."""
        found = [None, *_NUMBER.finditer(path.name)][-1]
        if not found or path.suffix.lower() not in PICTURES or path.is_file():
            return None
        return cls(
            path.parent, path.name[: found.start()], int(found[1] or 1), path.name[found.end() :]
        )

    def file(self, n: int) -> Path:
        return self.folder / f"{self.before}{n:0{self.digits}}{self.after}"

    def numbers(self) -> list[int]:
        """Those of the files that exist."""
        name = re.compile(f"{re.escape(self.before)}([0-9]+){re.escape(self.after)}")
        paths = self.folder.iterdir() if self.folder.is_dir() else ()
        found = ((path, name.fullmatch(path.name)) for path in paths)
        return sorted(int(m[1]) for path, m in found if m and self.file(int(m[1])) == path)

    def files(self) -> list[Path]:
        """The whole sequence, which must have no gap."""
        if not (numbers := self.numbers()):
            raise Refusal(f"there are no pictures named like {self.file(1)}")
        for wanted, n in enumerate(numbers, numbers[0]):
            if n != wanted:
                raise Refusal(f"{self.file(wanted)} is missing from the sequence")
        return [self.file(n) for n in numbers]


def files_of(path: Path) -> list[Path]:
    """The existing files that a name or a pattern stands for."""
    if pattern := Pattern.of(path):
        return [pattern.file(n) for n in pattern.numbers()]
    return [path] * path.exists(follow_symlinks=False)
