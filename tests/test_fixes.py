"""Ranges, guides, tracks and regions, in scripts and on the command line."""

from fractions import Fraction

import numpy as np
import pytest
import vapoursynth as vs
from helpers import decoded, drawn, ffmpeg, luma, pictures, planes, psnr, renders, same, terrain
from PIL import Image

from vs_diffuseslide import Settings, interpolate, repair, retime
from vs_diffuseslide.cli import main
from vs_diffuseslide.engine import loading
from vs_diffuseslide.filters.fixes.painting import rgba_of
from vs_diffuseslide.runtime.eager import Tuning

pytestmark = pytest.mark.usefixtures("undoubled")
SIZE = (128, 96)


def scene(frames=6, step=4):
    return drawn(lambda x, y, n: terrain(x + step * n, y), frames, SIZE)


def changed(a, b):
    return [n for n in range(len(a)) if not same(a, n, b, n)]


def ranged(frames, **how):
    return {"range": [{"frames": frames, **how}]}


def spot(path, colour=(255, 255, 255, 255), size=SIZE):
    """A guide that is transparent but for a square."""
    picture = Image.new("RGBA", size, (0, 255, 0, 0))
    picture.paste(colour, (48, 32, 80, 64))
    picture.save(path)
    return path


def exported(clip, n, path):
    rgb = rgba_of(clip.get_frame(n))[0, :3].permute(1, 2, 0)
    Image.fromarray((rgb * 255).round().byte().numpy()).save(path)
    return path


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.parametrize("how", [{"mode": "hold"}, {"mode": "blend"}, {"preset": "fast"}])
def test_a_range_changes_its_own_frames_and_no_others(how):
    plain, fixed = interpolate(scene(), 2), interpolate(scene(), 2, fixes=ranged("2-3", **how))
    assert changed(plain, fixed) == [5, 7]
    wanted = {
        "hold": luma(scene(), 2),
        "blend": (luma(scene(), 2) + luma(scene(), 3)) / 2,
        None: luma(interpolate(scene(), 2, preset="fast"), 5),
    }
    assert np.abs(luma(fixed, 5) - wanted[how.get("mode")]).max() <= 0.5


def test_a_range_takes_a_mode_or_a_seed_that_the_job_does_not():
    clip, sampled = scene(4), {"settings": Settings(steps=2)}
    cel = interpolate(clip, 2, fixes=ranged(1, mode="cel"))
    assert same(cel, 3, interpolate(clip, 2, duplicates="cel"), 3)
    motion = interpolate(clip, 2, duplicates="cel", fixes=ranged(1, mode="motion"))
    assert same(motion, 3, interpolate(clip, 2), 3) and not same(motion, 3, cel, 3)
    reseeded = interpolate(clip, 2, fixes=ranged(1, seed=7), **sampled)
    assert changed(interpolate(clip, 2, **sampled), reseeded) == [3]
    assert same(reseeded, 3, interpolate(clip, 2, seed=7, **sampled), 3)


def swinging(angle, x, y, n):
    """A bright limb that swings too far to be followed surely."""
    place = (x - 128 + 1j * (y - 20)) * np.exp(1j * angle * (n - 0.5))
    limb = (abs(place.real) < 10) & (abs(place.imag - 55) < 55)
    return np.where(limb, 220, 20 + terrain(x, y) / 4)


def swing_and_takes(angle):
    """The middle of the swing after one pass, and then in two takes."""
    clip = drawn(lambda *place: swinging(angle, *place), 2, (256, 160))
    each = None, ranged(0, seed=0), ranged(0, seed=1)
    return [luma(interpolate(clip, 2, cuts="off", fixes=fixes), 1) for fixes in each]


def see_through(frame):
    """The count of pixels that lie between the limb's level and the ground's."""
    return (abs(frame - 150.0) < 50).sum()


@pytest.mark.parametrize("angle", [1.1, 1.3, 1.7])
def test_a_seed_gives_a_more_solid_take(angle):
    """At these angles, part of the limb is see-through after one pass."""
    usual, *takes = swing_and_takes(angle)
    for take in takes:
        assert see_through(take) < 0.9 * see_through(usual)
        assert (take >= 200).sum() > (usual >= 200).sum()
    assert not np.array_equal(*takes)


def test_a_limb_that_one_pass_leaves_solid_is_solid_in_a_take_too():
    assert max(map(see_through, swing_and_takes(1.5))) < 300


@pytest.mark.parametrize("batch", [1, 4])
def test_a_take_adds_no_noise_and_reaches_only_its_own_pair(monkeypatch, batch):
    monkeypatch.setattr(loading, "Tuning", lambda *_: Tuning(batch))
    true, inner = scene(7, 2), np.s_[16:-16, 16:-16]
    take = interpolate(true[::2], 2, fixes=ranged(1, seed=1))
    assert changed(take, interpolate(true[::2], 2)) == [3]
    assert psnr(luma(take, 3)[inner], luma(true, 3)[inner]) > 42
    assert all((plane == 128).all() for plane in planes(take, 3)[1:])


@pytest.mark.parametrize("how", [{"shutter": 180}, {"duplicates": "cel"}])
def test_a_seed_leaves_what_cannot_be_sampled(how):
    seeded = interpolate(scene(3), 2, fixes=ranged(1, seed=1), **how)
    assert same(seeded, 3, interpolate(scene(3), 2, **how), 3)


def test_a_later_range_overrides_only_what_it_names():
    fixes = {"range": [{"frames": "0-4", "preset": "fast"}, {"frames": 2, "mode": "hold"}]}
    out, fast = interpolate(scene(), 2, fixes=fixes), interpolate(scene(), 2, preset="fast")
    assert changed(out, fast) == [5]


JOBS = {
    "rate": lambda clip, **k: interpolate(clip, fps=96, **k),
    "loop": lambda clip, **k: interpolate(clip, 4, loop=True, **k),
    "slow": lambda clip, **k: retime(clip, 0.25, **k),
    "reverse": lambda clip, **k: retime(clip, -0.25, **k),
    "shutter": lambda clip, **k: interpolate(clip, 4, shutter=90, **k),
    "uneven": lambda clip, **k: interpolate(clip, 4, timestamps=["0", "1/24", "1/8", "1/6"], **k),
}


@pytest.mark.parametrize("name", JOBS)
def test_one_guide_serves_any_timeline_and_reaches_only_its_own_pair(name, tmp_path):
    fixes = {"guide": [{"at": 1.5, "picture": spot(tmp_path / "spot.png")}]}
    plain, fixed = JOBS[name](scene(4)), JOBS[name](scene(4), fixes=fixes)
    reached = changed(plain, fixed)
    assert 3 <= len(reached) <= 3 + (name == "shutter") and reached[-1] - reached[0] < 4
    assert luma(fixed, reached[-2])[40:56, 56:72].min() > 215


@pytest.mark.parametrize("form", [vs.YUV420P8, vs.YUV422P16, vs.RGBS, vs.GRAY10])
def test_only_the_painted_part_of_a_guide_counts(form, tmp_path):
    clip = scene(4).resize.Bicubic(format=form, matrix_in=6)
    fixes = {"guide": [{"at": "3/2", "picture": spot(tmp_path / "spot.png", (255, 0, 0, 255))}]}
    plain, fixed = interpolate(clip, 2), interpolate(clip, 2, fixes=fixes)
    for own, other in zip(planes(plain, 3), planes(fixed, 3), strict=True):
        rows, columns = np.nonzero(own != other)
        box = np.array([rows.min(), rows.max() + 1, columns.min(), columns.max() + 1])
        assert list(box * np.repeat(np.divide(SIZE[::-1], own.shape), 2)) == [32, 64, 48, 80]
    colour = rgba_of(fixed.get_frame(3))[0, :3, 48, 64]
    assert form == vs.GRAY10 or np.allclose(colour, [1, 0, 0], atol=0.01)


def test_an_untouched_export_changes_nothing_visible(tmp_path):
    plain = interpolate(scene(4), 4)
    fixes = {"guide": [{"at": 1.5, "picture": exported(plain, 6, tmp_path / "own.png")}]}
    fixed = interpolate(scene(4), 4, fixes=fixes)
    assert same(plain, 6, fixed, 6)
    assert min(psnr(luma(plain, n), luma(fixed, n)) for n in (5, 7)) > 40


def test_frames_beside_a_guide_move_towards_it(tmp_path):
    def ball(x, y, n):  # It rises and falls between the two source frames.
        inside = np.hypot(x - 44 - 40 * n, y - 60 + 80 * n * (1 - n)) < 14
        return np.where(inside, 230, terrain(x, y) / 2)

    true = drawn(lambda x, y, n: ball(x, y, n / 4), 5, SIZE, 96)
    fixes = {"guide": [{"at": 0.5, "picture": exported(true, 2, tmp_path / "top.png")}]}
    fixed = interpolate(true[::4], 4, fixes=fixes)
    for n in (1, 2, 3):
        made, wanted = luma(fixed, n) > 180, luma(true, n) > 180
        assert (made & wanted).sum() > 0.8 * (made | wanted).sum()


@pytest.mark.parametrize("seed", range(5))
def test_a_track_keeps_a_thing_that_the_network_loses(seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:160, :320]
    start, end = rng.uniform([25, 25], [60, 135]), rng.uniform([250, 25], [295, 135])
    radius, turn = rng.uniform(5, 11), rng.uniform(-1, 1)

    def thing(t):
        across, down = start + (end - start) * t
        place = (x - across + 1j * (y - down)) * np.exp(1j * turn * t)
        return np.hypot(place.real / 1.3, place.imag / 0.8) < radius

    def picture(_, __, n):
        return np.where(thing(n), 225, 30 + terrain(x + 3 * seed * n, y, seed) / 2)

    clicks = {n: at + rng.uniform(-2, 2, 2) for n, at in enumerate([start, end])}
    clip, fixes = drawn(picture, 2, (320, 160)), {"track": [{"points": clicks}]}
    assert (luma(interpolate(clip, 4), 2) > 190)[thing(0.5)].mean() < 0.5
    fixed = interpolate(clip, 4, fixes=fixes)
    for n in (1, 2, 3):
        made, wanted = luma(fixed, n) > 190, thing(n / 4)
        assert made[wanted].mean() > 0.85 and made.sum() < 1.25 * wanted.sum()
        assert fixed.get_frame(n).props["DiffuseSlideConfidence"] > 0.5


def test_a_track_reaches_only_the_frames_between_its_points():
    def picture(x, y, n):
        return np.where(np.hypot(x - 20 - 80 * (n % 2), y - 40) < 5, 235, terrain(x + n, y) / 2)

    clip, points = drawn(picture, 6, SIZE), {1: [100, 40], 2: [20, 40], 3: [100, 40]}
    fixed = interpolate(clip, 2, fixes={"track": [{"points": points}]})
    assert changed(interpolate(clip, 2), fixed) == [3, 5]


def test_fixed_frames_do_not_depend_on_the_order_or_on_a_gpus_batches(tmp_path, monkeypatch):
    guide = {"at": 3.5, "picture": spot(tmp_path / "a.png")}
    fixes = {"track": [{"points": {0: [20, 40], 1: [90, 50]}}], "guide": [guide]}
    fixes |= ranged(2, mode="blend")
    wanted, backwards = (interpolate(scene(), 3, fixes=fixes) for _ in range(2))
    frames = [luma(backwards, n) for n in reversed(range(len(wanted)))][::-1]
    assert all(np.array_equal(luma(wanted, n), x) for n, x in enumerate(frames))
    monkeypatch.setattr(loading, "Tuning", lambda _, *rest: Tuning(4, *rest))
    batched = interpolate(scene(), 3, fixes=fixes)
    assert min(psnr(luma(batched, n), x) for n, x in enumerate(frames)) > 50


def test_a_track_keeps_the_birds_wing(footage):
    def feathers(clip, n):
        red, green, _, _ = rgba_of(clip.get_frame(n))[0, :, :, 560:].numpy()
        return ((red < 0.15) & (green > 0.2) & (green < 0.42))[200:].sum()

    bird = decoded(footage / "eval/cartoon_bird.mp4")
    fixes = {"track": [{"points": {5: [700, 360], 6: [720, 255]}, "radius": 110}]}
    fixed, least = interpolate(bird, 4, fixes=fixes), min(feathers(bird, 5), feathers(bird, 6))
    assert min(feathers(fixed, n) for n in (21, 22, 23)) > 0.8 * least


def test_a_region_rebuilds_its_box_and_leaves_the_rest_of_the_frame_exact():
    def blemished(x, y, n):
        return np.where((n == 2) & (np.hypot(x - 60, y - 40) < 6), 255, terrain(x + 4 * n, y))

    clip = drawn(blemished, 5, SIZE)
    fixed = repair(clip, fixes={"region": [{"frames": 2, "box": [51, 31, 18, 18]}]})
    assert changed(clip, fixed) == [2]
    differs, box = luma(fixed, 2) != luma(clip, 2), np.s_[31:49, 51:69]
    assert differs.sum() == differs[box].sum()
    assert psnr(luma(fixed, 2)[box], luma(scene(), 2)[box]) > 35


def test_a_repair_takes_a_guide_and_a_range(tmp_path):
    fixes = {"guide": [{"at": 1, "picture": spot(tmp_path / "a.png")}], **ranged(4, mode="hold")}
    fixed = repair(scene(), [4], fixes=fixes)
    assert changed(scene(), fixed) == [1, 4] and same(fixed, 4, scene(), 3)
    assert luma(fixed, 1)[32:64, 48:80].min() == 235


TEXT = """# Café
[[range]]
frames = "00:00:00:03 - 00:00:00:04"
mode = "hold"

[[guide]]
at = "00:00:00:01.5"
picture = 'art\\né%d 鳥.png'
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_editors_save_it_reads_the_same(encoding, tmp_path):
    (tmp_path / "art").mkdir()
    guide = {"at": Fraction(3, 2), "picture": spot(tmp_path / "art/né%d 鳥.png")}
    wanted = interpolate(scene(), 2, fixes={"guide": [guide], **ranged((3, 4), mode="hold")})
    (tmp_path / "fixes.toml").write_text(TEXT, encoding, newline="\r\n")
    assert not changed(wanted, interpolate(scene(), 2, fixes=tmp_path / "fixes.toml"))


HOLD = "[[range]]\nframes = 1\nmode = 'hold'\n"
WRONG = {
    "[[range]]\nframes = '4-9'\nmode = 'hold'": "range 2: frame 9 is outside",
    "[[range]]\nframes = '3-1'\nmode = 'hold'": "range 2: the range 3-1 runs backwards",
    "[[range]]\nframes = 1\nmode = 'morph'": "range 2: mode must be one of",
    "[[range]]\nframes = 1\npreset = 'slow'": "range 2: preset must be one of",
    "[[range]]\nframes = 1\nseed = 0.5": "range 2: seed must be",
    "[[range]]\nframes = 1": "range 2: give it a mode",
    "[[range]]\nframe = 1": "range 2: each key must be one of",
    "[[ranges]]": "each entry must be one of",
    "[guide]\nat = 1.5": r"\[\[guide\]\]",
    "[[guide]]\nat = 1.5": "guide 1 needs picture",
    "[[guide]]\nat = 2\npicture = 'spot.png'": "guide 1: at must be between",
    "[[guide]]\nat = nan\npicture = 'spot.png'": "guide 1: a frame must be a number",
    "[[guide]]\nat = 1.5\npicture = 'none.png'": "guide 1: .*none.png does not exist",
    "[[guide]]\nat = 1.5\npicture = 'small.png'": "guide 1: .* is 96x64, and the clip 128x96",
    "[[guide]]\nat = 1.5\npicture = 'f.toml'": "guide 1: .* cannot be read",
    '[[guide]]\nat = 1.5\npicture = "art\\new.png"': "guide 1: .*single quotes",
    '[[guide]]\nat = 1.5\npicture = "C:\\Users\\a.png"': "line 6.*single quotes",
    "[[track]]\npoints = { 1 = [3, 3] }": "track 1: points needs two",
    "[[track]]\npoints = { 1 = [3, 3], 2 = [300, 3] }": "track 1: .* outside the frame",
    "[[track]]\npoints = { 1 = [3, 3], 2 = '3, 3' }": "track 1: the point at frame 2",
    "[[track]]\npoints = { 1 = [3, 3], 2 = [4, 4] }\nradius = 0": "track 1: radius",
    "[[region]]\nframes = 1\nbox = [0, 0, 8, 8]": "region 1: a region is for repair",
    "[[region]]\nframes = 1\nbox = [125, 0, 8, 8]": "region 1: the box",
}


@pytest.mark.parametrize("text", WRONG)
def test_a_wrong_entry_is_named_before_anything_is_rendered(text, tmp_path):
    spot(tmp_path / "spot.png"), spot(tmp_path / "small.png", size=(96, 64))
    (tmp_path / "f.toml").write_text(HOLD + text)
    with pytest.raises(ValueError, match=WRONG[text]):
        interpolate(scene(), 2, fixes=tmp_path / "f.toml")


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p10le", "bgra"])
def test_a_frame_is_exported_painted_and_rendered_by_its_timecode(pixels, tmp_path):
    made = f"-f lavfi -i testsrc2=128x96:24:d=0.25,scale=127:95 -pix_fmt {pixels} -c:v ffv1"
    source = ffmpeg(f"{made} -timecode 01:00:00:00", tmp_path / "in.mkv")
    (fixes := tmp_path / "f.toml").write_text("[[guide]]\nat = '01:00:00:02.5'\npicture = 'g.png'")

    def rendered(*flags):
        out = tmp_path / "out.mkv"
        flags = "--factor=2", "--codec=ffv1", "--overwrite", *flags
        assert run("interpolate", source, out, *flags) == 0
        return pictures(out)[1]

    assert run("frame", source, 2.5, tmp_path / "g.png") == 0
    plain = rendered()
    assert np.array_equal(plain, rendered("--fixes", fixes))
    with Image.open(tmp_path / "g.png") as file:
        picture = file.convert("RGB")
    picture.paste("white", (20, 20, 40, 40))
    picture.save(tmp_path / "g.png")
    differs = np.argwhere(plain != rendered("--fixes", fixes))
    assert differs.min(0).tolist() == [5, 20, 20] and differs.max(0).tolist() == [5, 39, 39]


@pytest.mark.parametrize("edited", ["f.toml", "g.png"])
def test_a_render_does_not_resume_over_changed_fixes(edited, tmp_path, monkeypatch, capfd):
    source = ffmpeg("-f lavfi -i testsrc2=128x96:24:d=0.25", tmp_path / "in.mp4")
    (tmp_path / "f.toml").write_text("[[guide]]\nat = 2.5\npicture = 'g.png'\n")
    spot(tmp_path / "g.png")
    job = "interpolate", source, tmp_path / "out.mp4", "--factor=2", "--fixes", tmp_path / "f.toml"

    def full(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("vs_diffuseslide.jobs.run.assemble", full)
        assert run(*job) == 1
    if edited == "g.png":
        spot(tmp_path / edited, "black")
    else:
        (tmp_path / edited).write_text(HOLD)
    with renders() as rendered:
        assert run(*job) == 1
    assert not rendered and "fixes" in capfd.readouterr().err.splitlines()[-1]
    assert run(*job, "--restart") == 0


def test_a_refused_restart_discards_nothing(tmp_path, monkeypatch):
    source = ffmpeg("-f lavfi -i testsrc2=128x96:24:d=0.25", tmp_path / "in.mp4")
    job = "repair", source, tmp_path / "out.mp4", "--frames=2"
    monkeypatch.setattr("vs_diffuseslide.jobs.run.assemble", lambda *_: (tmp_path / "no").stat())
    assert run(*job) == 1
    kept = sorted((tmp_path / "out.mp4.parts").iterdir())
    for wrong in ("--shutter=180", f"--fixes={source}"):
        assert run(*job, "--restart", wrong) == 1
        assert sorted((tmp_path / "out.mp4.parts").iterdir()) == kept
