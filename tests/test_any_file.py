"""Seeded files of every combination: each is converted as planned, or refused before rendering.

`FILES=1000 pytest tests/test_any_file.py` is the long form.
"""

import logging
import os
import re
from random import Random

import av
import numpy as np
import pytest
from helpers import clicks, ffmpeg, heard, pictures, renders

from vs_diffuseslide.cli import main

pytestmark = pytest.mark.usefixtures("coarse")
SEEDS = range(int(os.environ.get("FILES", 20)))
CONTAINERS = {
    "mp4": ("libx264 mpeg4 libvpx-vp9", "aac ac3 libmp3lame alac"),
    "mov": ("libx264 prores_ks mjpeg mpeg2video", "aac pcm_s16be pcm_s24le"),
    "mkv": ("libx264 ffv1 mpeg2video libvpx", "aac ac3 flac libopus libvorbis pcm_s16le mp2"),
    "webm": ("libvpx libvpx-vp9", "libopus libvorbis"),
    "ts": ("libx264 mpeg2video", "aac ac3 mp2"),
    "vob": ("mpeg2video", "ac3 mp2 pcm_dvd"),
    "flv": ("libx264 flv", "aac"),
    "avi": ("mpeg4 mjpeg", "pcm_s16le adpcm_ms"),
    "mxf": ("mpeg2video", "pcm_s16le"),
    "wmv": ("wmv2", "wmav2"),
}
SCANS = {
    "progressive": (25, "null"),
    "film": ("24000/1001", "null"),
    "segmented": (25, "setfield=tff"),
    "interlaced": (50, "interlace=tff:0"),
    "telecine": ("24000/1001", "telecine"),
}
FAULTS = {
    "none": ("", "null", "anull"),
    "late clock": ("-output_ts_offset 7", "null", "anull"),
    "late sound": ("", "null", "atrim=start=0.2"),
    "late picture": ("", "trim=start=0.2", "anull"),
    "sound gap": ("", "null", "aselect='not(between(t,0.2,0.4))'"),
    "dropped frames": ("", "select='not(between(t,0.25,0.35))'", "anull"),
}
FLASH = 0.62


@pytest.fixture(autouse=True)
def unlogged(monkeypatch):
    """A damaged tag's name is no Unicode, and xdist cannot send a captured log that has one."""
    monkeypatch.setattr(logging.getLogger("vs_diffuseslide"), "propagate", False)


def build(folder, rng):
    """A moving bar, whose ground lightens as a click sounds."""
    kind = rng.choice(list(CONTAINERS))
    picture, sound = (rng.choice(names.split()) for names in CONTAINERS[kind])
    scan, fault = rng.choice(list(SCANS)), rng.choice(list(FAULTS))
    extra = rng.choice(["none", "sound", "subtitles", "picture", "timecode"])
    # These do not stamp every frame.
    untimed = kind in ("avi", "mxf") or (kind, fault) == ("vob", "dropped frames")
    (rate, fields), (flags, timing, sound_timing) = (
        SCANS[scan],
        FAULTS["none" if untimed else fault],
    )
    paint = f"geq=lum='30+60*gte(T,{FLASH})+140*exp(-pow((X-10-100*T)/6,2))':cb=128:cr=128"
    burst = f"0.8*sin(2*PI*2000*t)*between(t,{FLASH},{FLASH + 0.004})"
    inputs = f'-f lavfi -i "color=s=128x32:r={rate}:d=1,{paint},{fields},{timing}"'
    inputs += f" -f lavfi -i \"aevalsrc='{burst}':s=48000:d=1:c=stereo:n=256,{sound_timing}\""
    maps = "-map 0 -map 1"
    if extra == "subtitles" and kind in ("mp4", "mov", "mkv", "webm"):
        (folder / "s.srt").write_text(
            "1\n00:00:00,300 --> 00:00:00,700\nOne\n\n2\n00:00:00,800 --> 00:00:00,900\nTwo\n"
        )
        inputs += f" -i {folder}/s.srt"
        maps += " -map 2" + " -c:s mov_text" * (kind in ("mp4", "mov"))
    elif extra in ("sound", "picture") and kind in ("mp4", "mov", "mkv", "ts"):
        maps += " -map 1" if extra == "sound" else " -map 0"
    elif extra == "timecode":
        maps += " -timecode 01:00:00:00"
    if picture in ("libx264", "mpeg2video") and scan not in ("progressive", "film"):
        flags += " -flags +ildct+ilme -top 1"
    print(kind, picture, sound, scan, fault, extra)
    codecs = f"-c:v {picture} -q:v 2 -g 10 -c:a {sound} -threads 1 -fflags bitexact"
    return ffmpeg(f"{inputs} {maps} {codecs} {flags} -fps_mode passthrough", folder / f"in.{kind}")


def converted(path, rng, capfd, command="interpolate", *flags):
    """The output, or None if the file was refused as it should be, and what was said."""
    out = path.with_name(rng.choice(["out.mp4", "out.mov", "out.mkv", "out.webm"]))
    with renders() as rendered:
        status = main([command, str(path), str(out), "--cuts=off", *(flags or ["--factor=1"])])
    said = "".join(capfd.readouterr()).replace(str(path.parent), "")
    print(said)
    assert out.exists() == (status == 0) and (status == 0 or not rendered)
    return out if status == 0 else None, said


def flash(path):
    times, frames = pictures(path)
    return times[np.argmax(np.median(frames[:, ::2], (1, 2)) > 50)] - times[0]


def sound_after_flash(path):
    """As a player that follows every timestamp has it."""
    with av.open(path) as container:
        frames = [
            (f.time, np.abs(f.to_ndarray().astype(float)), f) for f in container.decode(audio=0)
        ]
    peak = max(x.max() for _, x, _ in frames)
    time, x, frame = next(each for each in frames if each[1].max() > 0.4 * peak)
    click = time + np.argmax(x[0] > 0.4 * peak) / x.shape[1] * frame.samples / frame.sample_rate
    return click - pictures(path)[0][0] - flash(path)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_whole_file_keeps_its_length_and_its_sync(tmp_path, capfd, seed):
    rng = Random(seed)
    out, said = converted(path := build(tmp_path, rng), rng, capfd)
    assert out and "damaged" not in said and ("missing" not in said or "dropped frames" in said)
    assert not re.search(r"\((subtitle|audio), \w+\) is left out", said)
    before, after = (pictures(file)[0] for file in (path, out))
    assert after[-1] - after[0] == pytest.approx(before[-1] - before[0], abs=0.045)
    # A frame's two fields may lie either side of the flash.
    assert clicks(out)[0] - flash(out) == pytest.approx(sound_after_flash(path), abs=0.035)


def decodes_as(path, sound, frames):
    try:
        return np.array_equal(pictures(path)[1], frames) and np.array_equal(heard(path)[1], sound)
    except (av.FFmpegError, LookupError, ValueError):
        return False


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_is_refused_or_loses_nothing_in_silence(
    tmp_path, capfd, record_property, seed
):
    rng = Random(f"damaged {seed}")
    whole = (path := build(tmp_path, rng)).read_bytes()
    frames, sound = pictures(path)[1], heard(path)[1]
    at, size = rng.randrange(len(whole)), rng.choice([1, 8, 200, 2000, None])
    path.write_bytes(whole[:at] + (rng.randbytes(size) + whole[at + size :] if size else b""))
    out, said = converted(path, rng, capfd)
    told = re.search("damaged|missing", said)
    record_property("outcome", "refused" if not out else "told" if told else "converted")
    if not out:
        assert not decodes_as(path, sound, frames), "it was refused though nothing in it is lost"
    # A broadcast stream states no length, so one that is cut passes for a shorter one.
    if (
        out
        and not told
        and not (path.suffix in (".ts", ".vob") and at + (size or len(whole)) >= len(whole))
    ):
        assert len(pictures(out)[0]) >= len(frames) * (0.8 if "telecine" in said else 1) - (
            "telecine" in said
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_part_at_another_speed_keeps_its_sync(tmp_path, capfd, seed):
    rng = Random(f"part {seed}")
    path, speed = build(tmp_path, rng), rng.choice([0.25, 1, 1, 2])
    part = [f"--start={rng.choice([0, 0.12, 0.24])}", f"--end={rng.choice([0.72, 9])}"]
    pace = [
        f"--speed={speed}",
        f"--fps={25 * speed}",
        f"--sound={rng.choice(['stretch', 'varispeed'])}",
    ]
    out, _ = converted(path, rng, capfd, "retime", *part, *pace, "--draft=linear")
    assert (clicks(out)[0] - flash(out)) * speed == pytest.approx(
        sound_after_flash(path), abs=0.065
    )
