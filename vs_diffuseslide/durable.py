"""Finishing a file so that it is either whole or not there."""

import os
from pathlib import Path


def keep(partial: Path, path: Path) -> None:
    """Give a file its real name, once a power cut could no longer leave it hollow."""
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    partial.replace(path)
