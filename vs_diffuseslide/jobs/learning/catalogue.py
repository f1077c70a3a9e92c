"""The excerpts in a folder of footage, found once, and divided between training and validation."""

import json
import logging
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatch
from hashlib import blake2b
from pathlib import Path
from random import Random

from ...errors import Refusal
from ...media.destination import writing
from ...media.read.listing import footage_in
from ...media.sequences import files_of
from ...progress import progress_bar
from ...training.processes import Processes
from .dataset import Excerpt, survey

log = logging.getLogger("vs_diffuseslide")

_MOST_HELD_OUT = 8


def catalogue(folder: Path, index: Path, processes: Processes) -> list[Excerpt]:
    """Each process surveys its share of the sources. `index` keeps the findings for a rerun."""
    if not (sources := footage_in(folder)):
        raise Refusal(f"{folder} has no videos or numbered pictures")
    found = {}
    share = sources[processes.rank :: processes.count]
    for source in progress_bar(share, processes.leads, desc="Finding shots", unit="clip"):
        try:
            found[source] = _excerpts(source, index, str(processes.device))
        except Refusal as refusal:
            log.warning("Skipped: %s", refusal)
    for part in processes.gather(found):
        found |= part
    if not found:
        raise Refusal(f"nothing in {folder} can be used")
    return [Excerpt(source, frames) for source in sorted(found) for frames in found[source]]


def _excerpts(source: Path, index: Path, device: str) -> list[list[int]]:
    stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files_of(source)]
    record = index / f"{digest([str(source.resolve()), stamps])}.json"
    if not record.exists():
        excerpts = survey(source, device)
        with writing(record, True) as partial:
            partial.write_text(json.dumps(excerpts))
    return json.loads(record.read_text())


def digest(value: object) -> str:
    return blake2b(json.dumps(value).encode(), digest_size=12).hexdigest()


def divide(
    excerpts: list[Excerpt], folder: Path, held: Sequence[str]
) -> tuple[list[Excerpt], list[Excerpt]]:
    """Those to train on, and a few from other clips. `held` are wildcards for their names."""
    names = {excerpt.source: _name(excerpt.source, folder) for excerpt in excerpts}
    if held:
        apart = {
            source
            for source, name in names.items()
            if any(fnmatch(text, pattern) for text in (name, Path(name).name) for pattern in held)
        }
        if not 0 < len(apart) < len(names):
            raise Refusal(f"--validation must match some of the clips in {folder}, but not all")
    else:
        apart = _a_few({source: _family(name) for source, name in names.items()}, excerpts)
    if not apart:
        if len(excerpts) < 2:
            raise Refusal(f"{folder} has one short shot, and none to validate on: use adapt")
        return excerpts[:-1], excerpts[-1:]
    checks = [excerpt for excerpt in excerpts if excerpt.source in apart]
    checks = Random(0).sample(checks, min(len(checks), _MOST_HELD_OUT))
    return [excerpt for excerpt in excerpts if excerpt.source not in apart], checks


def _a_few(families: dict[Path, str], excerpts: list[Excerpt]) -> set[Path]:
    """Whole families, but never so large a one that little would be left to train on."""
    sizes = Counter(families[excerpt.source] for excerpt in excerpts)
    most = min(max(len(excerpts) // 5, min(sizes.values())), len(excerpts) // 2)
    chosen: list[str] = []
    for family in Random(0).sample(sorted(sizes), len(sizes)):
        if sizes[family] <= most and len(chosen) < min(len(sizes) // 20 + 1, _MOST_HELD_OUT):
            chosen.append(family)
            most -= sizes[family]
    return {source for source, family in families.items() if family in chosen}


def _name(source: Path, folder: Path) -> str:
    """Pictures go by their folder's name, unless they lie at the top."""
    name = source.relative_to(folder)
    return (name if source.is_file() or len(name.parts) == 1 else name.parent).as_posix()


def _family(name: str) -> str:
    """Parts of one recording: UCF101's v_Dive_g01_c01 and _c02, or a DAVIS clip at two sizes."""
    return re.sub(r"_c[0-9]+\.avi$|\b(480p|1080p|Full-Resolution)/", "", name)
