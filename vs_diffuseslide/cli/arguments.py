"""The commands and their flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import shtab

from .. import __version__
from ..engine.settings import CUTS, DUPLICATES, MODELS, PRESETS
from ..errors import Refusal
from ..media.audio.codecs import AUDIO_CODECS
from ..media.options import SCANS
from ..media.write.codecs import NAMES, SOUNDS
from ..models.diffusion.catalogue import BACKBONES
from . import values
from .training import DEVICE, add_commands

_VIDEO = "a video, a folder of them, numbered pictures such as in/%%04d.png, or - for stdin"
_LIST = "frame numbers and ranges such as 120,300-303, or a file of them"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(message)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="vs-diffuseslide", description="Change a video's frame rate or speed.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    shtab.add_argument_to(parser, "--completion", help="print a completion script for this shell")
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, about: str, source: str = _VIDEO) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=about, description=about)
        command.add_argument("source", metavar="IN", type=Path, help=source)
        command.add_argument("--quiet", action="store_true", help="say nothing but errors")
        return command

    command = add("interpolate", "raise a video's frame rate, keeping its length, sound and tags")
    _add_rate(command, required=True)
    _add_video_job(command)

    command = add("retime", "make slow motion, a speed ramp, a freeze or a reverse, with its sound")
    about = "such as 0.25, 25%% or -1, or source times and speeds such as 0:1,2:0.25,4:0+1.5,5:1"
    timing = command.add_mutually_exclusive_group(required=True)
    timing.add_argument("--speed", type=values.speed, help=about)
    timing.add_argument("--duration", type=values.duration, help="the length to fit: 5, or 1:30")
    about = "source frames, and the output frames to show them at, such as 0:0,12:12,20:50"
    timing.add_argument("--keys", type=values.keys, help=about)
    command.add_argument("--fps", help="default: the source's rate")
    about = "stretch (default) keeps the pitch; with varispeed it follows the speed, as on tape"
    command.add_argument("--sound", choices=SOUNDS, help=about)
    _add_video_job(command)

    command = add("repair", "rebuild damaged frames from their neighbours")
    command.add_argument("--frames", type=values.bad_frames, help=f"auto, or {_LIST}")
    _add_video_job(command)

    command = add("frame", "export one new frame, to paint a guide on", "a video")
    about = "a place in source frames or timecode: 41.5 is halfway from 41 to 42"
    command.add_argument("at", metavar="AT", help=about)
    _add_destination(command, "a .png")
    command.add_argument("--fixes", type=Path, metavar="FILE", help="apply its ranges and tracks")
    command.add_argument("--duplicates", choices=DUPLICATES, help="as for the job")
    command.add_argument("--weights", help="a file in place of the model's own")
    _add_reading(command)
    _add_tuning(command)

    command = add(
        "animate", "generate a clip from one picture, at factor 4 by default", "a picture"
    )
    _add_rate(command, required=False)
    _add_output(command)
    _add_segments(command)
    _add_model(command, list(BACKBONES))

    command = add("render", "run a VapourSynth script, and write its picture and sound", "a .vpy")
    _add_output(command)
    about = "set a variable in the script, as vspipe does; may be repeated"
    command.add_argument(
        "--arg", type=values.variable, action="append", metavar="NAME=VALUE", help=about
    )
    about = "the index of the script's video output; default: 0"
    command.add_argument("--output-index", type=int, metavar="N", help=about)
    _add_part_and_sound(command)

    about = "get the network ready for this machine and frame format: on a GPU, compile it"
    command = add("prepare", about, "a video")
    _add_reading(command)
    command.add_argument("--weights", help="a file in place of the model's own")
    _add_tuning(command)

    command = add(
        "cuts", "list the first frame of each shot, to correct and give as --cut-list", "a video"
    )
    _add_destination(command, "a text file, or - for stdout")
    _add_reading(command)
    command.add_argument("--sensitivity", type=float, default=1.0, help="above 1 finds more")
    command.add_argument("--device", help=DEVICE)

    command = add(
        "inspect", "show a file's plan, cuts, repeats, and bad and dropped frames", "a video"
    )
    kinds = ("mp4", "mov", "mkv", "mxf", "webm", "gif")
    command.add_argument("--to", choices=kinds, default="mp4", help="the container to plan for")
    command.add_argument("--json", action="store_true", help="print it as JSON")
    _add_reading(command)
    command.add_argument("--device", help=DEVICE)

    command = add(
        "check", "test a pretrained model end to end", "a video that opens on a moving shot"
    )
    _add_model(command, list(BACKBONES))
    add_commands(add)
    return parser


def _add_rate(command: argparse.ArgumentParser, required: bool) -> None:
    rate = command.add_mutually_exclusive_group(required=required)
    rate.add_argument("--fps", help="the new rate, such as 60, 59.94 or 60000/1001")
    rate.add_argument("--factor", help="output frames per source frame, such as 2 or 5/2")
    command.add_argument("--loop", action="store_true", help="lead the last frame into the first")


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("--track", type=int, help="the video's index; default: the first video")
    command.add_argument("--scan", choices=SCANS, help="default: found from the file")
    command.add_argument("--source-fps", help="IN's rate, if it has none or states it wrongly")


def _add_part_and_sound(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--start", type=values.time, help="convert from this time: 90, 1:30 or timecode"
    )
    command.add_argument("--end", type=values.time, help="and up to this one")
    command.add_argument("--no-sound", action="store_true", help="leave the sound out")
    about = "default: the source's own, if it suits OUT"
    command.add_argument("--audio-codec", choices=AUDIO_CODECS, help=about)


def _add_video_job(command: argparse.ArgumentParser) -> None:
    _add_output(command)
    _add_segments(command)
    _add_reading(command)
    _add_part_and_sound(command)
    about = "leave out the track with this index; may be repeated"
    command.add_argument("--drop-track", type=int, action="append", metavar="N", help=about)
    _add_model(command, MODELS)
    command.add_argument("--cuts", choices=CUTS, help="default: hold the last frame of a shot")
    command.add_argument("--cut-list", type=values.frames, help=f"where shots start: {_LIST}")
    command.add_argument("--leave", type=values.frames, help=f"frames only to repeat: {_LIST}")
    about = "add motion blur, as from a shutter of this many degrees, such as 180"
    command.add_argument("--shutter", type=float, help=about)
    command.add_argument("--duplicates", choices=DUPLICATES, help="default: keep repeated frames")
    command.add_argument(
        "--protect", type=Path, help="a picture or video, white where nothing may move"
    )
    about = "a TOML file of ranges, guides, tracks and regions that mend bad frames"
    command.add_argument("--fixes", type=Path, metavar="FILE", help=about)
    about = "write an HTML page that shows the doubtful moments"
    command.add_argument("--review", type=Path, metavar="FILE", help=about)
    about = "write the doubtful moments as markers: .edl for Resolve, or .csv"
    command.add_argument("--markers", type=Path, metavar="FILE", help=about)
    about = "print the length and the plan, and write nothing"
    command.add_argument("--dry-run", action="store_true", help=about)


def _add_destination(command: argparse.ArgumentParser, about: str) -> None:
    command.add_argument("destination", metavar="OUT", type=Path, help=about)
    command.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")


def _add_output(command: argparse.ArgumentParser) -> None:
    about = ".mp4, .mov, .mkv, .mxf, .webm, .gif; pictures like out/%%05d.png; a folder; - for Y4M"
    _add_destination(command, about)
    about = f"{', '.join(NAMES)}; default: one that suits IN and OUT"
    command.add_argument("--codec", choices=NAMES, metavar="NAME", help=about)
    about = "FFmpeg's name, such as yuv422p10le; default: one that suits IN and OUT"
    command.add_argument("--pix-fmt", metavar="NAME", help=about)
    command.add_argument("--quality", type=float, help="the codec's CRF, or NVENC's QP")
    about = "FFmpeg's, such as 'preset=slow tune=film'"
    command.add_argument("--encoder-options", type=values.encoder_options, help=about)


def _add_segments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--restart", action="store_true", help="discard an unfinished render")
    command.add_argument("--scheduler", metavar="ADDRESS", help="render on this Dask cluster")


def _add_model(command: argparse.ArgumentParser, models: Sequence[str]) -> None:
    command.add_argument("--model", choices=models, default=models[0], help="default: %(default)s")
    command.add_argument("--weights", help="a file, folder or hub id in place of the model's own")
    command.add_argument(
        "--draft", help="the first guess: motion, linear or a video at the new rate"
    )
    command.add_argument("--prompt", help="what the picture shows, for i2vgen")
    command.add_argument("--seed", type=int, help="keys the sampler's noise; default: 0")
    _add_tuning(command)


def _add_tuning(command: argparse.ArgumentParser) -> None:
    command.add_argument("--preset", choices=PRESETS, help="default: standard")
    command.add_argument("--device", help=DEVICE)
    about = "override the preset, as in steps=4,curves=false"
    command.add_argument("--settings", type=values.settings, help=about)
