"""The `render` command: a VapourSynth script, run in this process and written as any job is."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_tb
from typing import Any, TextIO
from unittest import mock

import vapoursynth as vs

from ..errors import Refusal, cause_of
from ..filters.keywords import check_clip
from ..media.destination import check_destination
from ..media.read.script import video_of, with_sound
from ..media.read.video import Video
from ..media.write.codecs import STDOUT
from ..media.write.routes import MUXERS
from ..timeline import Timeline
from .job import Job
from .run import run_work
from .work import Work


class _ScriptWork(Work):
    """Its frames are the script's own. Any filters in the script have their own runners."""

    worker = None

    def __init__(self, job: Job, video: Video, stdout: TextIO) -> None:
        self.job, self.video, self.stdout, self._videos = job, video, stdout, []
        self.timeline = Timeline.plan(len(video.clip), video.clip.fps, factor=1)
        self.ahead = vs.core.num_threads
        start, end = (None if x is None else video.seconds(x) for x in (job.start, job.end))
        self._plan_output((start, end))

    @cached_property
    def clip(self) -> vs.VideoNode:
        return self.encoding.conversion.clip(self.video.clip)

    def announce(self) -> None:
        pass


def run_script(job: Job) -> None:
    if job.source.suffix.lower() not in (".vpy", ".py"):
        raise Refusal(f"{job.source} is not a .vpy script: to convert a video, use interpolate")
    if not job.source.is_file():
        raise Refusal(f"{job.source} does not exist")
    if job.suffix != STDOUT:
        check_destination(job.destination, _named_files(job), overwrite=True)
        job = replace(job, destination=job.destination.absolute())
    job, stdout = replace(job, source=job.source.absolute()), sys.stdout
    with _outputs_of(job) as outputs, ExitStack() as temporary:
        video = _video(job, outputs)
        sounds = [x for _, x in sorted(outputs.items()) if isinstance(x, vs.AudioNode)]
        if sounds and not job.carrying.no_sound:
            if job.suffix in MUXERS:
                folder = temporary.enter_context(TemporaryDirectory(dir=job.destination.parent))
                video = with_sound(video, sounds, Path(folder, "sound.mov"))
            else:
                video.notices.append("its sound is left out: only the picture is written")
        run_work(job, _ScriptWork(job, video, stdout), "a script", {})


def _named_files(job: Job) -> Iterator[Path]:
    """Whatever `--arg` or the script's own text names may be an input, and is never replaced."""
    texts = [value for _, value in job.arg or ()]
    with suppress(SyntaxError):  # Running it will tell of that.
        constants = ast.walk(ast.parse(job.source.read_bytes()))
        texts += [
            x.value for x in constants if isinstance(x, ast.Constant) and isinstance(x.value, str)
        ]
    for path in (folder / text for text in texts for folder in (Path(), job.source.parent)):
        if path.suffix.lower() == job.suffix and os.path.isdir(path.parent):  # noqa: PTH112
            yield path


@contextmanager
def _outputs_of(job: Job) -> Iterator[dict[int, Any]]:
    """As under vspipe, it runs in its own folder, and `PWD` is where the command was given."""
    with (
        mock.patch.dict(os.environ, PWD=str(Path.cwd())),
        chdir(job.source.parent),
        redirect_stdout(sys.stderr),  # Y4M on stdout must stay whole, whatever it prints.
    ):
        try:
            _evaluate(job)
            yield dict(vs.get_outputs())
        except vs.Error as error:
            raise Refusal(f"{job.source}: {cause_of(error)}") from None
        finally:
            vs.clear_outputs()


def _evaluate(job: Job) -> None:
    variables = dict(job.arg or ()) | {"__name__": "__vapoursynth__", "__file__": str(job.source)}
    try:
        exec(compile(job.source.read_bytes(), job.source, "exec"), variables)
    except (Exception, SystemExit) as error:
        calls = walk_tb(error.__traceback__)
        own = [line for frame, line in calls if frame.f_code.co_filename == str(job.source)]
        place = f", line {own[-1]}" if own else ""
        kind = "" if isinstance(error, vs.Error) else f"{type(error).__name__}: "
        raise Refusal(f"{job.source}{place}: {kind}{cause_of(error)}") from None


def _video(job: Job, outputs: dict[int, Any]) -> Video:
    videos = {n: x for n, x in outputs.items() if not isinstance(x, vs.AudioNode)}
    if job.output_index not in videos:
        remedy = f"give --output-index {min(videos)}" if videos else "end it with clip.set_output()"
        raise Refusal(f"{job.source} has no video output {job.output_index}: {remedy}")
    clip, alpha, _ = videos[job.output_index]
    try:
        check_clip(clip)
        return video_of(clip.std.ClipToProp(alpha) if alpha else clip)
    except Refusal as refusal:
        raise Refusal(f"{job.source}: {refusal}") from None
