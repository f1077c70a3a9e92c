"""Opening and hashing input files, and detecting that one has changed."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from .. import interrupts
from ..errors import Refusal

_ONLY_FILES = {"protocol_whitelist": "file"}
_FAR = 2**22
"""A demuxer that skips more bytes than this is looking for an index, and will seek back."""


class Signature(NamedTuple):
    path: Path
    size: int
    modified: int

    @staticmethod
    def of(path: Path) -> "Signature":
        found = path.stat()
        return Signature(path.resolve(), found.st_size, found.st_mtime_ns)

    def check(self) -> None:
        if not self.path.exists() or self != Signature.of(self.path):
            raise Refusal(f"{self.path} was changed or removed while it was being converted")


_digests: dict[Signature, bytes] = {}


def digest_of(path: Path) -> bytes:
    """The file's SHA-256. Probing caches it, so a probed file is not read again."""
    if (signature := Signature.of(path)) not in _digests:
        with path.open("rb") as file:
            _digests[signature] = hashlib.file_digest(file, "sha256").digest()
    return _digests[signature]


class _Hashing(io.FileIO):
    """Hashes the file as the demuxer reads it, and also reads and hashes the bytes it skips."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._hash, self._hashed = hashlib.sha256(), 0

    def read(self, size: int | None = -1) -> bytes:
        start = self.tell()
        if 0 < start - self._hashed < _FAR:
            self._hash_until(start)
            self.seek(start)
        block = super().read(size)
        if start <= self._hashed < start + len(block):
            self._hash.update(block[self._hashed - start :])
            self._hashed = start + len(block)
        return block

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """A damaged file can cause invalid seeks. FFmpeg expects -1, not an exception."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1

    def digest(self) -> bytes:
        self._hash_until(self.seek(0, os.SEEK_END))
        return self._hash.digest()

    def _hash_until(self, end: int) -> None:
        self.seek(self._hashed)
        while self._hashed < end and self.read(min(end - self._hashed, _FAR)):
            pass


def open_input(path: Path) -> InputContainer:
    """The `file:` prefix stops FFmpeg from taking a name such as `rtmp:take1.mov` for a URL."""
    return av.open(f"file:{path.resolve()}", "r", options=_ONLY_FILES)


@contextmanager
def read_through(path: Path) -> Iterator[InputContainer]:
    """Open a file for a full demuxing pass, and cache its SHA-256 from the same reads."""
    signature = Signature.of(path)
    with _Hashing(path.resolve()) as file:
        try:
            with av.open(file, "r", options=_ONLY_FILES, buffer_size=2**18) as container:
                yield container
        finally:
            interrupts.check()
        _digests[signature] = file.digest()


@contextmanager
def ffmpeg_log() -> Iterator[list[tuple[int, str, str]]]:
    """Capture FFmpeg's log as (level, component, text).

    Much corruption, and the cause of every error, is reported only there.
    """
    level = av.logging.get_level()
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture(local=False) as logs:
            yield logs
    finally:
        av.logging.set_level(level)


def first_error(logs: list[tuple[int, str, str]]) -> str | None:
    errors = (text.strip() for level, _, text in logs if level <= av.logging.ERROR and text.strip())
    return next((text.splitlines()[0] for text in errors), None)


def exact(ratio: object) -> Fraction:
    """One of PyAV's rationals, or None, as a Fraction."""
    return Fraction(getattr(ratio, "numerator", 0), getattr(ratio, "denominator", 1) or 1)
