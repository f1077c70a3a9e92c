"""Scan type, clocks and looks that the flags misstate, or that change part way."""

from fractions import Fraction

import numpy as np
import pytest
from helpers import convert, ffmpeg, ffprobe, pictures, refusal

from vs_diffuseslide.media.options import Reading
from vs_diffuseslide.media.read.scan import Scan
from vs_diffuseslide.media.read.source import open_video

pytestmark = pytest.mark.usefixtures("undoubled")
MPEG2 = "-c:v mpeg2video -q:v 2"
FLAGGED = f"{MPEG2} -flags +ildct+ilme -top 1"


def bar(rate, seconds, since=0):
    """It moves 120 pixels a second."""
    paint = f"geq=lum='16+200*exp(-pow((X-20-120*(T+{since}))/8,2))':cb=128:cr=128"
    return f'-f lavfi -i "color=s=480x32:r={rate}:d={seconds},format=yuv420p,{paint}"'


def assert_on_time(path, count=None, slips=0):
    """Every picture is whole, and shows the bar where it was at that picture's time."""
    video = open_video(path)
    lumas = np.array([np.array(frame[0]) for frame in video.clip.frames()])
    light = np.clip(lumas[:, 4:-4].astype(float) - 60, 0, None)
    due = np.array(video.timestamps[:-1], float) * 120
    for field in (light[:, ::2], light[:, 1::2]):
        places = (field.sum(1) * np.arange(480)).sum(1) / field.sum((1, 2))
        errors = np.abs(places - places[2] - due + due[2])[1:-1]
        assert (errors > 0.7).sum() <= slips and errors.max() < 2.1
    assert count in (None, len(lumas))


@pytest.mark.parametrize(
    ("rate", "filters", "codec", "count"),
    [
        (25, "setfield=tff", FLAGGED, 25),
        (25, "phase=t,setfield=tff", FLAGGED, 25),
        (50, "interlace=tff:0,setfield=prog", MPEG2, 50),
        (50, "interlace=bff:0,setfield=tff", FLAGGED, 50),
        ("24000/1001", "telecine=bottom", FLAGGED, 24),
        ("24000/1001", "telecine=top:2332", FLAGGED, 24),
    ],
)
def test_scan_type_is_judged_from_the_picture(tmp_path, rate, filters, codec, count):
    assert_on_time(ffmpeg(f"{bar(rate, 1)} -vf {filters} {codec}", tmp_path / "in.mkv"), count)


@pytest.mark.parametrize(
    "graphics",
    [
        "testsrc2=s=256x120:d=6",
        "testsrc2=s=256x120:d=2,setfield=tff",
        "testsrc2=s=80x200:d=0.04,loop=29:1,format=gray,crop=80:30:0:n,scale=160:60:flags=neighbor",
    ],
)
def test_graphics_that_move_by_whole_pairs_of_lines_are_progressive(tmp_path, graphics):
    path = ffmpeg(f"-f lavfi -i {graphics} -c:v ffv1", tmp_path / "in.mkv")
    assert "--scan" not in " ".join(open_video(path).notices)
    assert "--scan" in " ".join(open_video(path, Reading(older_scan=True)).notices)


def test_graphics_that_are_partly_interlaced_are_not_taken_for_progressive(tmp_path):
    how = "-f lavfi -i testsrc2=s=320x240:r=50:d=6 -vf interlace=lowpass=0,setfield=prog -c:v ffv1"
    path = ffmpeg(how, tmp_path / "in.mkv")
    found, strict = (open_video(path, Reading(older_scan=x)).notices for x in (False, True))
    assert found == strict and "--scan" in " ".join(found)


def test_film_then_video_then_film_in_another_phase(tmp_path):
    raw = "-fps_mode passthrough -f rawvideo"
    parts = [
        f"{bar('24000/1001', 2)} -vf trim=end_frame=24,telecine {raw}",
        f"{bar('60000/1001', 1, 1.001)} -vf trim=end_frame=44,interlace=tff:0 {raw}",
        f"{bar('24000/1001', 1, 52 * 1.001 / 30)} -vf telecine {raw}",
    ]
    frames = b"".join(ffmpeg(f"-y {part}", tmp_path / "part").read_bytes() for part in parts)
    (tmp_path / "all").write_bytes(frames)
    joined = f"-f rawvideo -s 480x32 -r 30000/1001 -i {tmp_path}/all -vf setfield=tff {FLAGGED}"
    # The first frame of a section is judged against the last of the one before.
    assert_on_time(ffmpeg(joined, tmp_path / "in.mkv"), slips=1)


def test_a_repeat_flag_among_interlaced_frames_swaps_their_order():
    tff, bff = np.array([9, 9, 40, 20, 20]), np.array([9, 40, 9, 20, 20])
    fields = [2, 2, 2, 3, 2, 2, 3, 2, 2]
    times = [Fraction(1001, 60000) * sum(fields[:n]) for n in range(10)]
    scan = Scan(
        np.concatenate([tff] * 4 + [bff] * 3 + [tff] * 2), [1] * 9, fields, times, False, None
    )
    assert [x.bottom_first for x in scan.pictures[::2]] == [False] * 4 + [True] * 3 + [False] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_change_of_field_order_starts_on_the_frame_that_fits_neither(order):
    before, after = [[9, 9, 70, 35, 35], [9, 70, 9, 35, 35]][::order]
    measures = np.ravel([before] * 9 + [[9, 35, 35, 70, 9]] + [after] * 9)
    scan = Scan(measures, [1] * 19, [2] * 19, [Fraction(n, 25) for n in range(20)], order < 0, None)
    assert [x.bottom_first for x in scan.pictures[::2]] == [order < 0] * 9 + [order > 0] * 10


def test_a_dvd_whose_frames_lack_stamps_keeps_its_length(tmp_path):
    path = ffmpeg("-f lavfi -i color=s=720x576:r=25:d=2 -target pal-dvd", tmp_path / "in.vob")
    assert open_video(path).timestamps == [Fraction(n, 25) for n in range(51)]


def joined(tmp_path, first, second, offset=0.68):
    grey = "-f lavfi -i color=0x404040:s=128x96:r=25:d={} -c:v libx264 -qp 1"
    parts = [
        ffmpeg(f"{grey.format(0.6)} {first}", tmp_path / "1.ts"),
        ffmpeg(f"{grey.format(0.4)} {second} -output_ts_offset {offset}", tmp_path / "2.ts"),
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    return tmp_path / "in.ts"


@pytest.mark.parametrize(
    ("change", "name", "bars"),
    [
        ("-pix_fmt yuvj420p", "range", False),
        ("-s 64x48", "size", False),
        ("-pix_fmt yuv422p10le", "pixel format", False),
        ("-vf setsar=2", "pixel shape", True),
    ],
)
def test_a_change_part_way_is_followed(tmp_path, capfd, change, name, bars):
    _, frames = pictures(convert(joined(tmp_path, "", change, 0.6), "out.mkv"))
    assert frames.shape == (25, 96, 128) and np.abs(frames[:, 30:66] - 64.0).max() <= 2
    assert (frames[-1, :20].max() < 3) == bars and f"its {name} changes" in capfd.readouterr().err


def test_a_change_to_hdr_is_refused_with_advice_that_works(tmp_path, capfd):
    path = joined(tmp_path, "-color_trc bt709", "-color_trc smpte2084", 0.6)
    *_, end, _, _, start = refusal(capfd, path, "out.mp4").split()
    for flag, time, curve in (("--end", end, "bt709"), ("--start", start, "smpte2084")):
        [video] = ffprobe(convert(path, f"{curve}.mp4", flag, time))["streams"]
        assert video["color_transfer"] == curve


@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts", "mpg", "avi", "h264", "flv"])
def test_any_frame_is_the_same_after_a_seek(tmp_path, kind):
    path = ffmpeg("-f lavfi -i testsrc2=s=64x64:r=25:d=6 -g 12 -bf 0", tmp_path / f"in.{kind}")
    wanted, clip = pictures(path, "yuv420p")[1][:, :64], open_video(path).clip
    for n in (149, 70, 3, 100, 36, 35, 130):
        assert np.array_equal(np.asarray(clip.get_frame(n)[0]), wanted[n])


@pytest.mark.parametrize("pixels", ["bgr24", "uyvy422", "pal8"])
def test_packed_and_bottom_up_frames(tmp_path, pixels):
    path = ffmpeg(
        f"-f lavfi -i smptebars=s=66x48:d=0.1 -c:v rawvideo -pix_fmt {pixels}", tmp_path / "in.avi"
    )
    made = pictures(convert(path, "out.mkv", "--codec", "ffv1"))[1]
    assert np.abs(made - pictures(path)[1].astype(int)).max() <= 1


def test_theoras_empty_packets_are_repeats(tmp_path):
    held = "-vf tpad=stop_mode=clone:stop_duration=0.4 -c:v libtheora"
    path = ffmpeg(f"-f lavfi -i testsrc2=s=160x96:r=25:d=1.2 {held}", tmp_path / "in.ogv")
    assert open_video(path).timestamps == [Fraction(n, 25) for n in range(41)]


def test_a_part_of_a_variable_rate_begins_with_the_frame_that_is_showing(tmp_path):
    paused = "-vf \"select='not(between(n,2,7))'\" -fps_mode vfr -c:v ffv1"
    path = ffmpeg(f"-f lavfi -i testsrc2=s=64x64:r=10:d=1 {paused}", tmp_path / "in.mkv")
    assert np.array_equal(
        pictures(convert(path, "out.mkv", "--start", 0.4))[1], pictures(path)[1][1:]
    )
