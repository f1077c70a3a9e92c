"""One short example of each editing feature. Choose one with `vspipe --arg show=NAME`."""

import vapoursynth as vs

from vs_diffuseslide import find_cuts, interpolate, repair, retime

core = vs.core
clip = core.bs.VideoSource("sample.mp4", cachemode=0)  # vspipe runs it in its own folder.
start = clip[:8]
on_twos = core.std.Interleave([clip[::2]] * 2)
damaged = clip[0] + clip[1:3].std.Invert() + clip[3:]
banner = core.std.BlankClip(clip, height=40, format=vs.GRAY8, length=1, color=255)
mask = banner.std.AddBorders(bottom=clip.height - 40)
cross_fade = core.std.Interleave([clip, clip.std.Merge(clip[1:])])

EXAMPLES = {
    "timestamps": lambda: interpolate(clip[:4], fps=60, timestamps=[0, 0.04, 0.12, 0.16]),
    "duplicates": lambda: interpolate(on_twos, fps=60, duplicates="retime"),
    "repair": lambda: repair(damaged, [(1, 2)]),
    "ramp": lambda: retime(clip, [(0.25, 1), (0.75, 0.2), (1.25, 1)]),
    "auto": lambda: repair(damaged, "auto"),
    "reverse": lambda: retime(clip, -1),
    "freeze": lambda: retime(clip, [(0.25, 1), (0.5, 0, 1), (0.75, 1)]),
    "shutter": lambda: retime(clip, 4, shutter=180),
    "cel": lambda: interpolate(on_twos, fps=60, duplicates="cel"),
    "loop": lambda: interpolate(start + start[:-1].std.Reverse(), 2, loop=True),
    "extend": lambda: interpolate(clip, 4, cuts="extend"),
    "cut_list": lambda: interpolate(start, 2, cut_list=[*find_cuts(start), 5], leave=[(2, 3)]),
    "protect": lambda: interpolate(clip, 2, protect=mask),
    "draft": lambda: interpolate(clip, 2, draft=cross_fade),
}
EXAMPLES[globals().get("show", "ramp")]().set_output()
