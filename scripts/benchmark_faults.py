"""How many planted faults `repair(frames="auto")` finds, and how many false ones."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray
from tables import header, row

from vs_diffuseslide.filters.arrays import clip_of
from vs_diffuseslide.filters.faults import faults_of
from vs_diffuseslide.media.planes import from_vs
from vs_diffuseslide.media.read.listing import files_in, is_video
from vs_diffuseslide.media.read.source import open_video

KINDS = ("repeat", "black", "noise", "blocks", "green", "slice")


def spoiled(
    clip: vs.VideoNode, n: int, kind: str, rng: np.random.Generator
) -> list[NDArray[np.uint8]]:
    """Of 8-bit 4:2:0. Corruption covers from a twentieth of the frame to a half."""
    y, u, v = (x.copy() for x in from_vs(clip.get_frame(n - (kind == "repeat"))))
    height, width = (int(side * rng.uniform(0.22, 0.7)) // 16 * 16 for side in y.shape)
    top, left = (
        int(rng.integers(room // 16 + 1)) * 16 for room in np.subtract(y.shape, (height, width))
    )
    luma = np.s_[top : top + height, left : left + width]
    chroma = np.s_[top // 2 : (top + height) // 2, left // 2 : (left + width) // 2]
    if kind == "black":
        y[:], u[:], v[:] = 16, 128, 128
    elif kind == "noise":
        y[luma] = rng.integers(16, 236, (height, width))
    elif kind == "blocks":
        y[luma] = np.kron(rng.integers(16, 236, (height // 16, width // 16)), np.ones((16, 16)))
    elif kind == "green":
        y[luma], u[chroma], v[chroma] = 0, 0, 0
    elif kind == "slice":
        y[top : top + height // 2] = np.roll(
            y[top : top + height // 2], int(rng.integers(48, 200)), 1
        )
    return [y, u, v]


def planted(clip: vs.VideoNode, faults: dict[int, str], rng: np.random.Generator) -> vs.VideoNode:
    made = {n: spoiled(clip, n, kind, rng) for n, kind in faults.items()}
    return clip_of(clip, lambda n: made.get(n, ()))


def clips_in(folder: Path) -> dict[str, vs.VideoNode]:
    return {path.name: open_video(path).clip for path in files_in(folder) if is_video(path)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="8-bit 4:2:0 clips of at least 22 frames")
    parser.add_argument("--clean", type=Path, nargs="*", default=[], help="folders with no faults")
    parser.add_argument("--rounds", type=int, default=24, help="of two faults in each clip")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    tried, found = Counter[str](), Counter[str]()
    for clip in clips_in(args.folder).values():
        for _ in range(args.rounds):
            first = int(rng.integers(2, len(clip) // 2 - 3))
            frames = first, int(rng.integers(first + 6, len(clip) - 2))
            faults = {n: str(rng.choice(KINDS)) for n in frames}
            bad = faults_of(planted(clip, faults, rng)).bad
            tried.update(faults.values())
            found.update(kind for n, kind in faults.items() if n in bad)
            found["other frames"] += len(bad.keys() - faults.keys())
    header("Fault", "Planted", "Found")
    for kind in (*KINDS, "other frames"):
        row(kind, tried[kind], found[kind])
    header("Clean footage", "Frames", "False finds")
    for folder in args.clean:
        clips = clips_in(folder)
        false = [
            f"{name}:{n} ({why})"
            for name, clip in clips.items()
            for n, why in faults_of(clip).bad.items()
        ]
        row(folder.name, sum(map(len, clips.values())), " ".join([str(len(false)), *false]))


if __name__ == "__main__":
    main()
