"""`retime` for an audio clip, and audio clips as PCM."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np
import vapoursynth as vs
from numpy.typing import NDArray

from ..errors import Refusal, require_choice
from ..sound.reverse import ReverseRetimer
from ..sound.stretch import Samples, Stretcher, Varispeed
from ..timeline import Rational, Timeline
from ..timeline.rates import parse_fps
from ..timeline.timecode import parse_time
from .timelines import Pace, retimed

_RETIMERS = {"stretch": Stretcher, "varispeed": Varispeed}


def retime_audio(
    audio: vs.AudioNode, pace: Pace, fps: Rational | None, source_fps: Rational | None, sound: str
) -> vs.AudioNode:
    """Given the picture's rate, it has the picture's timeline. Else each sample is a frame."""
    require_choice("sound", sound, _RETIMERS)
    rate, given = audio.sample_rate, fps if source_fps is None else source_fps
    if given is None and pace.keys is not None:
        raise Refusal("keys count frames, so sound needs its picture's rate: give fps")
    frame_rate = Fraction(rate) if given is None else parse_fps(given)
    count = max(round(audio.num_samples * frame_rate / rate), 1)
    source = Timeline.plan(count, frame_rate, factor=1)
    timeline = retimed(source, pace, fps, parse_time if given is None else None)
    if not hasattr(vs.core, "bs"):
        raise Refusal("retiming sound needs BestSource: pip install vapoursynth-bestsource")
    output = Fraction(0), timeline.time(timeline.length)
    retimer = ReverseRetimer(
        _RETIMERS[sound], rate, audio.num_channels, timeline.ramp, output, 1 / frame_rate
    )
    # Integer samples fill their type from the top, whatever their depth.
    kind = _sample_type(audio)[0]
    scale = 1 if audio.sample_type == vs.FLOAT else 2 ** (8 * audio.bytes_per_sample - 1)
    for block in blocks_of(audio):
        retimer.push((block / scale).astype(np.float32))

    def quantized(block: Samples) -> NDArray[Any]:
        if audio.sample_type == vs.FLOAT:
            return block
        return np.rint(block.astype(float) * scale).clip(-scale, scale - 1).astype(kind)

    return _clip_of(audio, map(quantized, retimer.finish()))


def _clip_of(like: vs.AudioNode, blocks: Iterable[NDArray[Any]]) -> vs.AudioNode:
    """Python cannot make audio frames, so they come from a file that lasts as long as the core."""
    folder = TemporaryDirectory(prefix="vs-diffuseslide-", ignore_cleanup_errors=True)
    vs.register_on_destroy(folder.cleanup)
    path = Path(folder.name, "sound.wav")
    with av.open(f"file:{path}", "w", container_options={"rf64": "auto"}) as out:
        for packet in pcm_packets(pcm_stream(out, like), like, blocks):
            out.mux(packet)
    return vs.core.bs.AudioSource(str(path), cachemode=0)


def _sample_type(audio: vs.AudioNode) -> tuple[type[np.generic], str]:
    """As NumPy and FFmpeg name it."""
    if audio.sample_type == vs.FLOAT:
        return np.float32, "fltp"
    return (np.int16, "s16p") if audio.bytes_per_sample == 2 else (np.int32, "s32p")


def blocks_of(audio: vs.AudioNode) -> Iterator[NDArray[Any]]:
    """(channels, samples), in the clip's own sample type."""
    kind = _sample_type(audio)[0]
    for block in audio.frames():
        yield np.array([np.asarray(block[n]).view(kind) for n in range(audio.num_channels)])


def pcm_stream(out: Any, audio: vs.AudioNode) -> Any:
    """VapourSynth and FFmpeg use the same channel mask bits."""
    depth = -(-audio.bits_per_sample // 8) * 8
    codec = "pcm_f32le" if audio.sample_type == vs.FLOAT else f"pcm_s{depth}le"
    return out.add_stream(codec, audio.sample_rate, layout=hex(audio.channel_layout))


def pcm_packets(stream: Any, like: vs.AudioNode, blocks: Iterable[NDArray[Any]]) -> Iterator[Any]:
    name, layout, written = _sample_type(like)[1], stream.codec_context.layout.name, 0
    for samples in blocks:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), name, layout)
        frame.sample_rate, frame.time_base = like.sample_rate, Fraction(1, like.sample_rate)
        frame.pts, written = written, written + frame.samples
        yield from stream.encode(frame)
    yield from stream.encode(None)
