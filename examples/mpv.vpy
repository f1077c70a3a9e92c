"""Play at twice the frame rate, in an mpv that was built with VapourSynth:

    mpv --vf=vapoursynth=examples/mpv.vpy:buffered-frames=16:concurrent-frames=2 VIDEO

The filter reads frames either side of each new one, which is why mpv must buffer so many.
"""

import vapoursynth as vs

from vs_diffuseslide import interpolate

source = globals()["video_in"]


def or_the_last(n: int) -> vs.VideoNode:
    """mpv fails a request past the end of the file, and the filter reads up to 11 frames ahead."""
    for nearest in range(n, max(n - 16, 0), -1):
        try:
            source.get_frame(nearest)
        except vs.Error:
            continue
        return source[nearest]
    return source[n]


# mpv gives the clip no rate and no true length. A factor needs neither, where fps= would.
made = interpolate(source.std.BlankClip().std.FrameEval(or_the_last), factor=2, preset="fast")
# That failure is also how playback ends, so each frame still asks for its own source frame.
made.std.ModifyFrame([made, vs.core.std.Interleave([source] * 2)], lambda n, f: f[0]).set_output()
