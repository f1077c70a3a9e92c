"""Reading a fixes file, or the same data from Python, and refusing what is wrong in it."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Any

from ..errors import Refusal, require_choice
from ..timeline.rates import plain
from .entries import MODES, Fixes, GuideFix, RangeFix, RegionFix, TrackFix, Treatment
from .numbering import Numbering

type FixesSource = str | os.PathLike[str] | Mapping[str, Any]

_KEYS = {
    "range": (["frames"], ["mode", "preset", "seed"]),
    "guide": (["at", "picture"], []),
    "track": (["points"], ["radius"]),
    "region": (["frames", "box"], []),
}
"""Each kind of entry's required keys, and its optional ones."""
_BACKSLASHES = "put a path that has backslashes in 'single quotes'"


def default_radius(size: tuple[int, int]) -> int:
    """Of a track, in pixels."""
    return max(round(max(size) / 16), 1)


def files_of_fixes(path: Path) -> list[Path]:
    """The file, and the pictures that it names."""
    guides = (entry for kind, _, entry in _entries(path) if kind == "guide")
    return [path, *(path.parent / _text(entry["picture"]) for entry in guides)]


def read_fixes(given: FixesSource, numbering: Numbering, size: tuple[int, int]) -> Fixes:
    """`size` is the frames' height and width."""
    fixes = Fixes([], [], [], [], size)
    folder = Path() if isinstance(given, Mapping) else _path(given).parent
    for kind, name, entry in _entries(given):
        try:
            if kind == "range":
                treatment = _treatment(entry)
                listed = _listed(entry, numbering)
                fixes.ranges.extend(RangeFix(name, frames, treatment) for frames in listed)
            elif kind == "guide":
                picture = folder / _text(entry["picture"])
                fixes.guides.append(GuideFix(name, numbering.place(entry["at"]), picture))
            elif kind == "track":
                fixes.tracks.append(_track(name, entry, numbering, size))
            else:
                box, listed = _box(entry["box"], size), _listed(entry, numbering)
                fixes.regions.extend(RegionFix(name, frames, box) for frames in listed)
        except Refusal as refusal:
            raise Refusal(f"{name}: {refusal}") from None
    fixes.guides.sort(key=lambda guide: guide.at)
    for earlier, later in pairwise(fixes.guides):
        if earlier.at == later.at:
            raise Refusal(f"{later.name}: an earlier guide is at the same place")
    return fixes


def _path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise Refusal(f"fixes must be a TOML file's path or a dict, not {given!r}")
    return Path(given)


def _loaded(path: Path) -> dict[str, Any]:
    try:
        stored = path.read_bytes()
        return tomllib.loads(stored.decode(json.detect_encoding(stored)))
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise Refusal(f"{path} is not UTF-8 text: save it as that") from None
    except tomllib.TOMLDecodeError as error:
        advice = f": {_BACKSLASHES}" * bool(re.search("Unescaped|hex value", str(error)))
        raise Refusal(f"{path} is not valid TOML: {error}{advice}") from None


def _entries(given: FixesSource) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Each entry's kind, its name in messages, and its keys."""
    where, data = ("fixes", given) if isinstance(given, Mapping) else (given, _loaded(_path(given)))
    for kind, entries in data.items():
        require_choice(f"{where}: each entry", kind, _KEYS)
        if not isinstance(entries, list | tuple):
            raise Refusal(f"{where}: {kind} must be a list, with [[{kind}]] before each entry")
        required, optional = _KEYS[kind]
        for number, entry in enumerate(entries, 1):
            name = f"{where}, {kind} {number}"
            if not isinstance(entry, Mapping):
                raise Refusal(f"{name} must be a table of keys, not {entry!r}")
            for key in entry:
                require_choice(f"{name}: each key", key, required + optional)
            if missing := [key for key in required if key not in entry]:
                raise Refusal(f"{name} needs {missing[0]}")
            # In double quotes, TOML reads the \n of "art\new.png" as a line break.
            if kind == "guide" and not re.fullmatch(r"[^\0-\x1f]+", _text(entry["picture"])):
                raise Refusal(f"{name}: {entry['picture']!r} is not a file's name: {_BACKSLASHES}")
            yield kind, name, entry


def _text(path: object) -> str:
    """A path that was typed on Windows works on any system."""
    return str(path).replace("\\", "/") if isinstance(path, str | os.PathLike) else ""


def _listed(entry: Mapping[str, Any], numbering: Numbering) -> list[range]:
    if not (ranges := list(numbering.ranges(entry["frames"]))):
        raise Refusal("frames names no frame")
    return ranges


def _treatment(entry: Mapping[str, Any]) -> Treatment:
    """`Options` checks the preset and the seed, against the rest of the job."""
    treatment = Treatment(*(plain(entry.get(key)) for key in Treatment._fields))
    if treatment == Treatment():
        raise Refusal("give it a mode, a preset or a seed")
    if treatment.mode is not None:
        require_choice("mode", treatment.mode, MODES)
    return treatment


def _numbers(value: Any, count: int, wanted: str) -> list[float]:
    listed = isinstance(value, Iterable) and not isinstance(value, Mapping)
    numbers = [plain(x) for x in value] if listed else []
    if len(numbers) != count or not all(type(x) in (int, float) and isfinite(x) for x in numbers):
        raise Refusal(f"{wanted}, not {value!r}")
    return numbers


def _track(
    name: str, entry: Mapping[str, Any], numbering: Numbering, size: tuple[int, int]
) -> TrackFix:
    (height, width), given, points = size, entry["points"], {}
    if not isinstance(given, Mapping) or len(given) < 2:
        raise Refusal("points needs two frames or more, as in { 41 = [310, 220], 42 = [420, 180] }")
    for frame, point in given.items():
        x, y = _numbers(point, 2, f"the point at frame {frame} must be [x, y]")
        if not (0 <= x <= width and 0 <= y <= height):
            raise Refusal(f"[{x}, {y}] is outside the frame, which is {width}x{height}")
        points[numbering.frame(frame)] = x, y
    if len(points) < len(given):
        raise Refusal("two of its points are on the same frame")
    radius = plain(entry.get("radius", default_radius(size)))
    if type(radius) not in (int, float) or not 0 < radius <= max(size):
        raise Refusal(f"radius must be from 1 to {max(size)} pixels, not {radius!r}")
    return TrackFix(name, sorted(points), [points[frame] for frame in sorted(points)], radius)


def _box(value: object, size: tuple[int, int]) -> tuple[int, int, int, int]:
    x, y, width, height = map(round, _numbers(value, 4, "box must be [x, y, width, height]"))
    if not (0 <= x < x + width <= size[1] and 0 <= y < y + height <= size[0]):
        raise Refusal(f"the box {value} is not inside the frame, which is {size[1]}x{size[0]}")
    return x, y, width, height
