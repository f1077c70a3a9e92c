"""Render examples/sample.mp4: two seconds at 24 fps, with a pan, a ball, a cut and a tone."""

import sys
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT, RATE, FRAMES, CUT, SAMPLE_RATE = 320, 180, 24, 48, 30, 48_000
Y, X = np.mgrid[:HEIGHT, :WIDTH].astype(float)

type Array = NDArray[np.float64]


def paint(picture: Array, depth: Array, colour: tuple[int, int, int]) -> None:
    """Fill where `depth`, in pixels inside a shape, is positive, with a smooth edge."""
    cover = np.clip(depth + 0.5, 0, 1)[..., None]
    picture += cover * (np.array(colour) - picture)


def hills(t: float) -> Array:
    picture = np.stack([120 + Y / 2, 170 + Y / 3, 240 - Y / 6], -1)
    for speed, top, colour in ((25, 80, (90, 120, 150)), (110, 125, (70, 140, 70))):
        x = X + speed * t
        ridge = top + 14 * np.sin(x / 41 + top) + 5 * np.sin(x / 13)
        paint(picture, Y - ridge, colour)
        picture += ((ridge < Y) * 9 * np.sin(x / 3 + 4 * np.sin(Y / 5 + x / 23)))[..., None]
    x, y = X - (30 + 200 * t), Y - (140 - 100 * abs(np.sin(4 * t)))
    radius = np.hypot(x, y)
    paint(picture, 15 - radius, (220, 50, 40))
    paint(
        picture, np.minimum(15 - radius, 4 - abs(x * np.cos(5 * t) + y * np.sin(5 * t))), (250,) * 3
    )
    return picture


def windmill(t: float) -> Array:
    picture = np.stack([60 - Y / 6, 20 + X / 16, 70 - Y / 5], -1)
    for star in np.random.default_rng(0).random((60, 3)):
        distance = np.hypot(X - star[0] * WIDTH + 12 * t, Y - star[1] * HEIGHT)
        paint(picture, 0.5 + 1.5 * star[2] - distance, (230, 230, 200))
    x, y = X - WIDTH / 2, Y - HEIGHT / 2
    sails = np.hypot(x, y) * (np.cos(4 * (np.arctan2(y, x) - 1.5 * t)) - 0.5) / 4
    paint(picture, np.minimum(sails, 70 - np.hypot(x, y)), (250, 190, 60))
    return picture


def main(path: Path) -> None:
    with av.open(str(path), "w") as out:
        video = out.add_stream("libx264", RATE, {"crf": "20"}, width=WIDTH, height=HEIGHT)
        for tag in ("colorspace", "color_primaries", "color_trc", "color_range"):
            setattr(video.codec_context, tag, 1)  # BT.709, limited range.
        audio = out.add_stream("aac", SAMPLE_RATE, layout="mono", bit_rate=32_000)
        for n in range(FRAMES):
            rgb = (hills if n < CUT else windmill)(n / RATE).clip(0, 255).round().astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            out.mux(video.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))
        time = np.arange(SAMPLE_RATE * FRAMES // RATE) / SAMPLE_RATE
        tone = 0.1 * np.sin(2 * np.pi * np.where(time < CUT / RATE, 440, 330) * time)
        sound = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "fltp", "mono")
        sound.sample_rate, sound.pts = SAMPLE_RATE, 0
        out.mux([*audio.encode(sound), *audio.encode(None), *video.encode(None)])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "examples/sample.mp4")
