"""Play at twice the frame rate, in an mpv that was built with VapourSynth:

    mpv --vf=vapoursynth=examples/mpv.vpy:buffered-frames=16:concurrent-frames=2 VIDEO

The filter reads frames either side of each new one, which is why mpv must buffer so many.
"""

from vs_diffuseslide import interpolate

# mpv gives the clip no rate and no true length. A factor needs neither, where fps= would.
interpolate(globals()["video_in"], factor=2, preset="fast").set_output()
