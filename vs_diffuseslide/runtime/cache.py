"""Exported stages, kept in the user's cache folder. Losing one only costs the time to export it."""

import secrets
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import torch

_MOST = 60
"""Entries, of a few megabytes each. A frame format takes five."""


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("vs-diffuseslide", appauthor=False)


@cache
def _code() -> str:
    """A hash of the package's source, so that any change to it invalidates the cache."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def cache_entry(*key: object) -> Path:
    """The key's parts must print the same in every process."""
    name = sha256(repr((_code(), torch.__version__, *key)).encode()).hexdigest()
    return cache_folder() / "stages" / f"{name}.blob"


def read_cached(entry: Path) -> bytes:
    """Raises OSError if it is absent or damaged."""
    stored = entry.read_bytes()
    if sha256(stored[32:]).digest() != stored[:32]:
        raise OSError(f"{entry} is damaged")
    with suppress(OSError):
        entry.touch()
    return stored[32:]


def write_cached(entry: Path, contents: bytes) -> None:
    """Write an entry, and evict the least recently used."""
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        partial = entry.with_name(f"{secrets.token_hex(8)}.blob")
        partial.write_bytes(sha256(contents).digest() + contents)
        partial.replace(entry)
        for old in sorted(entry.parent.glob("*.blob"), key=lambda x: x.stat().st_mtime)[:-_MOST]:
            old.unlink()
