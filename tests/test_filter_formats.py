"""The format out is the format in, and what is still stays exact."""

import numpy as np
import pytest
import vapoursynth as vs
from helpers import decoded, drawn, ffmpeg, luma, pan, planes, psnr, same, terrain, texture

from vs_diffuseslide import interpolate, interpolate_frames
from vs_diffuseslide.filters.arrays import clip_of


def colourful(frames, step, size=(128, 96)):
    y, x = np.mgrid[: size[1], : size[0]]
    blank = vs.core.std.BlankClip(None, *size, vs.RGBS, frames)
    return clip_of(blank, lambda n: [terrain(x + step * n, y, c, 12) / 255 for c in range(3)])


@pytest.mark.parametrize(
    "name",
    "YUV420P8 YUV422P10 YUV444P16 YUV411P8 YUV410P8 YUV440P8 YUV420PS YUV444PH "  # noqa: SIM905
    "RGB24 RGB48 RGBS RGBH GRAY8 GRAY16 GRAYS".split(),
)
def test_every_plane_of_every_format_moves(name, undoubled):
    matrix = 0 if name.startswith("RGB") else 1
    true = colourful(5, 4).resize.Bicubic(format=getattr(vs, name), matrix=matrix)
    out = interpolate(true[::2], 2)
    assert out.format.id == true.format.id and same(out, 2, true, 2)
    peak = 1 if true.format.sample_type == vs.FLOAT else 2**true.format.bits_per_sample - 1
    for made, right in zip(planes(out, 1), planes(true, 1), strict=True):
        edge = made.shape[1] // 12
        assert psnr(made[:, edge:-edge], right[:, edge:-edge], peak) > 38


@pytest.mark.parametrize("size", [(130, 74), (97, 65), (16, 16), (400, 6), (1, 1)])
def test_any_size(size):
    true = colourful(3, 1, size)
    made = planes(interpolate(true[::2], 2), 1)[1]
    assert made.shape == size[::-1] and np.isfinite(made).all()
    assert psnr(made, planes(true, 1)[1], 1) > 28


def test_float_values_beyond_white_survive():
    true = colourful(3, 2).std.Expr("x 8 * 1 -")
    made, right = planes(interpolate(true[::2], 2), 1)[0], planes(true, 1)[0]
    assert made.max() > 4 and psnr(made[:, 8:-8], right[:, 8:-8], 8) > 38


def test_a_nan_in_the_source_does_not_spread():
    def spoiled(n):
        frame = planes(colourful(2, 4), n)
        frame[0][5, 5] = np.nan
        return frame

    assert np.isfinite(planes(interpolate(clip_of(colourful(2, 4), spoiled), 2), 1)).all()


def test_alpha_moves_with_the_picture():
    true = pan(3, 3)
    source = true.std.ClipToProp(true.std.ShufflePlanes(0, vs.GRAY).std.Invert())[::2]
    alpha = interpolate(source, 2).std.PropToClip()
    assert psnr(luma(alpha, 1)[:, 8:-8], 255 - luma(true, 1)[:, 8:-8]) > 38


def title(n, colour, hidden, kind=np.uint8):
    """Soft-edged strokes that slide 9 px a frame over transparency, as RGBA."""
    y, x = np.mgrid[:128, :192]
    u = x - 30 - 9 * n
    strokes = np.clip(3 - abs(u % 17 - 8 - 3 * np.sin(y / 5 + u // 17)), 0, 1)
    alpha = (strokes * (u >= 0) * (u < 68) * (abs(y - 64) < 20))[..., None]
    if kind == np.float32:
        return np.dstack([alpha * colour / 255, alpha]).astype(kind)
    return np.dstack([np.where(alpha > 0, colour, hidden), alpha * 255]).round().astype(kind)


@pytest.mark.parametrize(
    ("colour", "hidden"), [((0, 0, 0), 0), ((255, 255, 255), 255), ((230, 40, 20), (0, 255, 0))]
)
def test_a_title_over_transparency_moves_and_takes_no_hidden_colour(colour, hidden):
    made = list(interpolate_frames(title(n, colour, hidden) for n in range(4)))[3].astype(int)
    true = title(1.5, colour, hidden)
    assert (abs(made - true)[..., 3] > 64).sum() < 0.05 * (true[..., 3] > 0).sum()
    assert (abs(made[..., :3] - colour) * made[..., 3:] / 255).max() < 12


def test_floating_point_colour_stays_premultiplied():
    made = list(interpolate_frames(title(n, (230, 40, 20), 0, np.float32) for n in range(4)))[3]
    assert abs(made[..., 0] - made[..., 3] * 230 / 255).max() < 0.02


def test_subsampled_chroma_is_blended_by_alpha_too():
    def plane(n, inside, outside):
        y, x = np.mgrid[:96, :128]
        return np.where((abs(x - 39.5 - 6 * n) < 16) & (abs(y - 47.5) < 16), inside, outside)

    luma_plane, chroma, alpha = (
        drawn(lambda x, y, n, levels=levels: plane(n, *levels), 4).std.ShufflePlanes(0, vs.GRAY)
        for levels in ((120, 16), (200, 60), (255, 0))
    )
    chroma = chroma.resize.Point(64, 48)
    clip = vs.core.std.ShufflePlanes([luma_plane, chroma, chroma], [0, 0, 0], vs.YUV)
    made = interpolate(clip.std.ClipToProp(alpha), 2).get_frame(3)
    seen = np.asarray(made.props["_Alpha"][0]).reshape(48, 2, 64, 2).mean((1, 3)) > 100
    assert abs(np.asarray(made[1])[seen].astype(int) - 200).max() <= 2


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_an_infinite_sample_harms_no_other(value):
    y, x = np.mgrid[:96, :160]
    clean = [(texture(x + 2.5 * n, y) / 255).astype(np.float32) for n in range(4)]
    spoilt = [frame.copy() for frame in clean]
    spoilt[2][40, 70] = value
    made, right = (list(interpolate_frames(frames))[3] for frames in (spoilt, clean))
    assert (abs(made - right) > 0.05).sum() <= 6 and abs(made - right).max() < 0.5


def test_alpha_of_another_depth_keeps_its_levels():
    opaque = pan(3, 3).std.BlankClip(format=vs.GRAY16, color=65535)
    alpha = interpolate(pan(3, 3).std.ClipToProp(opaque), 2).get_frame(1).props["_Alpha"]
    assert (np.asarray(alpha[0]) == 65535).all()


def test_a_flat_colour_is_exact_at_3x():
    flat = vs.core.std.BlankClip(None, 128, 96, vs.YUV420P8, 24, color=[100, 110, 150])
    out = interpolate(flat, 3)
    assert out.num_frames == 72 and all(same(out, n, flat, 0) for n in range(72))


def test_new_frames_are_as_bright_as_true_ones():
    true = pan(2, 13)
    out = interpolate(true[::3], 3)
    assert max(abs(luma(out, n).mean() - luma(true, n).mean()) for n in range(13)) < 0.25


@pytest.mark.parametrize("tag", ["-colorspace bt709", "-vf setparams=colorspace=unknown"])
def test_colour_bars_are_untouched_with_or_without_a_matrix(tmp_path, tag):
    bars = f"-f lavfi -i smptehdbars=s=1280x720:r=24:d=0.125 {tag} -c:v ffv1"
    source = decoded(ffmpeg(bars, tmp_path / "in.mkv"))
    out = interpolate(source, 2)
    assert out.num_frames == 6 and all(same(out, n, source, 0) for n in range(6))
    assert out.get_frame(1).props["_Matrix"] == (1 if "709" in tag else 2)


def test_a_moving_ten_bit_ramp_keeps_its_levels():
    blank = vs.core.std.BlankClip(None, 800, 32, vs.GRAY10, 2)
    ramp = clip_of(blank, lambda n: [64 + np.arange(800) + 2 * n])
    made = luma(interpolate(ramp, 2), 1)[:, 16:-16]
    assert np.abs(made - (65 + np.arange(16, 784))).max() <= 1
    assert len(np.unique(made)) > 750


def test_4k_at_ten_bits_is_right_in_both_halves(tmp_path):
    pattern = "-f lavfi -i testsrc2=s=3840x2076:r=48:d=0.0625,format=yuv420p10le -c:v rawvideo"
    true = decoded(ffmpeg(pattern, tmp_path / "in.nut"))
    out = interpolate(true[::2], 2)
    assert (out.width, out.height, out.format.id, out.num_frames) == (3840, 2076, vs.YUV420P10, 4)
    made, repeated, right = luma(out, 1), luma(true, 0), luma(true, 1)
    for half in (np.s_[:1038], np.s_[1038:], np.s_[:, :1920], np.s_[:, 1920:]):
        assert psnr(made[half], right[half]) > psnr(repeated[half], right[half])


@pytest.mark.parametrize("preset", ["fast", "standard", "best"])
def test_a_still_region_beside_motion_is_exact(preset, undoubled):
    source = drawn(lambda x, y, n: np.where(x < 64, terrain(x, y), texture(x, y + 5 * n)), 4)
    out = interpolate(source, 3, preset=preset)
    for n in (1, 4, 5, 8):
        assert np.array_equal(luma(out, n)[:, :62], luma(source, 0)[:, :62])


def test_a_still_pattern_is_not_carried_along_by_the_motion_beside_it():
    def picture(x, y, n):
        grid = np.where((x % 9 < 2) | (y % 9 < 2), 220, 40)
        return np.where((x < 16 * n) | (y < 96), terrain(x - 16 * n, y), grid)

    source, still = drawn(picture, 6, (192, 128)), np.s_[104:, 64:-16]
    assert np.array_equal(luma(interpolate(source, 2), 5)[still], luma(source, 2)[still])


def test_black_bars_stay_exact_through_a_shaking_tilt():
    shake = [0, 12, 13, 0]
    picture = drawn(lambda x, y, n: terrain(x, y + shake[n]), 4)
    out = interpolate(picture.std.AddBorders(6, 6, 10, 10, color=[16, 128, 128]), 2)
    for n in (1, 3, 5):
        made = luma(out, n)
        made[10:-10, 6:-6] = 16
        assert (made == 16).all()


def test_a_still_box_over_a_pan_is_exact(undoubled):
    def picture(x, y, n):
        box = (x >= 8) & (x < 56) & (y >= 8) & (y < 28)
        outer = (x >= 14) & (x < 50) & (y >= 12) & (y < 24)
        inner = (x >= 16) & (x < 48) & (y >= 14) & (y < 22)
        return np.where(box, np.where(outer & ~inner, 16, 235), texture(x + 8 * n, y))

    source = drawn(picture, 6)
    out = interpolate(source, 4)
    for n in range(24):
        assert np.array_equal(luma(out, n)[8:28, 8:56], luma(source, 0)[8:28, 8:56])


def test_a_table_that_scrolls_by_whole_rows_keeps_its_rules():
    """Both source frames have the rules in the same places, and only the cells show the motion."""

    def picture(x, y, n):
        row, down = np.divmod(y + 12 * n, 24)
        cell = (abs(down - 13) < 5) & (x % 64 > 8) & (x % 64 < 44)
        ink = (down < 2) | (cell & (terrain(3 * x + 97 * row, 3 * down + 41 * row) > 140))
        return np.where(ink, 40, 225)

    true = drawn(picture, 7, size=(320, 192))
    made, rules = luma(interpolate(true[::2], 2), 3), np.s_[36:160:24]
    assert (luma(true, 3)[rules] == 40).all() and (made[rules] < 130).mean() > 0.9


def test_a_still_background_does_not_erase_what_crosses_it():
    def picture(x, y, n):
        u, v = x - 40 - 20 * n, y - 64
        return np.where(np.hypot(u, v) < 14, 215 + terrain(u, v, 1) / 8, terrain(x, y) * 0.6)

    true = drawn(picture, 7, size=(224, 128))
    made = luma(interpolate(true[::2], 2), 3)
    assert (made[56:73, 96:105] > 200).all()
    assert np.array_equal(made[:30], luma(true, 3)[:30])
