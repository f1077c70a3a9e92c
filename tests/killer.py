"""Run a command again and again, killing it at a random moment, and print how it ended each time.

Usage: killer.py KILLS ARGUMENT...
It forks after loading torch and the kernels, which is most of a run's time.
"""

import os
import random
import signal
import sys
import time

import numpy as np

from vs_diffuseslide.engine.keyframes import Chunk, Keyframe, Layout
from vs_diffuseslide.engine.renderer import Options, Renderer, Timeline

os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # The one that survives a fork.
ramp = np.arange(64 * 64).reshape(64, 64) // 32
pair = Chunk(
    {n: Keyframe([(ramp + n * (ramp > 60)).astype(np.uint8)], Layout("grey", 8)) for n in range(2)}
)
Renderer(Timeline.plan(2, None, factor=2), Options()).render(1, pair)


def start(ready):
    if pid := os.fork():
        return pid
    from vs_diffuseslide.cli import commands, main
    from vs_diffuseslide.jobs import render

    render.SEGMENT_SECONDS, run = 0.03, commands.run
    commands.run = lambda job: (os.write(ready, b"."), run(job))
    os._exit(main(sys.argv[2:]))


rng, (wait, ready) = random.Random(0), os.pipe()
for kill in [True] * int(sys.argv[1]) + [False]:
    pid = start(ready)
    os.read(wait, 1)
    if kill:
        time.sleep(rng.uniform(0, 0.6))
        os.kill(pid, signal.SIGKILL)
    print(status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    if os.path.exists(sys.argv[4]):  # noqa: PTH110
        break
