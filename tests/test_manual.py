"""The manual's commands, scripts and fixes files, run as typed on tiny clips, and its links."""

import ast
import io
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import vapoursynth as vs
from helpers import ROOT, decoded, ffmpeg, luma, need_ffmpeg, pan, pictures
from PIL import Image

import vs_diffuseslide
from vs_diffuseslide.cli import main
from vs_diffuseslide.cli.arguments import make_parser
from vs_diffuseslide.filters.keywords import Keywords

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
SHELLS, PROSE = ("sh", "bat"), ("", "text")

NOT_RUN = {
    r"pip install|-m venv": "installers; .ci/run runs the README's",
    r"^mpv ": "needs mpv; test_examples.py runs its script",
    r"^vs-diffuseslide prepare ": "exports for 15 s or more; test_scripts.py runs the command",
    r"dask (scheduler|worker)|--scheduler ": "needs a cluster at that address",
    r"--model (svd|i2vgen)": "real weights; test_pretrained_end_to_end.py has tiny ones",
    r"vs.diffuseslide (train|adapt) ": "minutes of training; test_cli_training.py has short runs",
    r"^vs-diffuseslide evaluate ": "downloads VGG16, for LPIPS",
    r"scripts/(train_\w+|average_weights)\.py|^(train|graphics)\b": "hours of training",
    r"scripts/benchmark\w*\.py": "benchmarks, which need footage, RIFE or a GPU",
    r"unittest discover tests/gpu": ".ci/run runs it",
}
"""Patterns of the lines that cannot run here, and why. Their flags are still checked."""

RUN_ELSEWHERE = {
    "README#using-it": [
        "test_the_readmes_commands_and_script_work_as_typed",
        "test_the_readmes_vspipe_line_and_script_work_as_typed",
    ]
}
"""Sections whose blocks are run by these tests in test_examples.py."""


@dataclass(frozen=True)
class Clip:
    frames: int = 7
    fps: str = "30"
    width: int = 64
    height: int = 48


CLIPS = {
    "editing#editing": Clip(8, "4"),
    "editing#variable-frame-rate": Clip(4),
    "editing#ramps": Clip(7, "2"),
    "editing#fit-to-a-length": Clip(4, "2"),
    "editing#keys": Clip(22),
    "editing#sound": Clip(7, "2"),
    "editing#freeze-and-reverse": Clip(5, "2"),
    "editing#repair": Clip(305),
    "recipes#slow-motion": Clip(3, "4"),
    "fixes#tracks": Clip(8),
    "review#mending-a-moment": Clip(43, width=128, height=72),
}
"""The sections whose examples need another clip than the default. Low rates keep them short."""


@dataclass(frozen=True)
class Block:
    section: str
    language: str
    text: str

    @property
    def lines(self):
        return [line for line in self.text.splitlines() if line.strip()]

    @property
    def runnable(self):
        if self.language in SHELLS:
            return any(not excused(line) for line in self.lines)
        return self.language not in PROSE


def excused(line):
    return [pattern for pattern in NOT_RUN if re.search(pattern, line)]


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(text):
    return FENCE.sub("", text)


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", prose_of(text), re.M)
    return [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def blocks_of(page):
    text = text_of(page)
    for fence in FENCE.finditer(text):
        section = f"{page.stem}#{anchors_of(text[: fence.start()])[-1]}"
        yield Block(section, fence[1], textwrap.dedent(fence[2]))


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
SHELL_LINES = [line for block in BLOCKS if block.language in SHELLS for line in block.lines]
SECTIONS = defaultdict(list)
for each in BLOCKS:
    if each.runnable and each.section not in RUN_ELSEWHERE:
        SECTIONS[each.section].append(each)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A pan with sound, made once for each clip and container."""
    folder = tmp_path_factory.mktemp("videos")

    @cache
    def made(clip, suffix):
        picture = f"color=s={clip.width}x{clip.height}:r={clip.fps},trim=end_frame={clip.frames}"
        moving = "geq=lum='128+50*sin((X+N)/5)*cos(Y/7)+40*sin((X+N)/3+Y/11)':cb=128:cr=128"
        inputs = f'-f lavfi -i "{picture},{moving}" -f lavfi -i sine=r=48000 -shortest'
        name = f"{clip.frames}-{clip.fps.replace('/', '_')}-{clip.width}{suffix}"
        return ffmpeg(inputs, folder / name)

    return made


class Reader:
    """Someone who follows one section, in a folder that has the files that it takes for granted."""

    def __init__(self, clip, video, monkeypatch, capture):
        self.clip, self.video, self.monkeypatch, self.capture = clip, video, monkeypatch, capture
        shutil.copytree(ROOT / "examples", "examples")
        shutil.copy(video(clip, ".mp4"), "examples/sample.mp4")
        Image.new("L", (clip.width, clip.height), 128).save("mask.png")
        Path("fixes.toml").write_text('[[range]]\nframes = "1"\nmode = "hold"\n')

    def supply(self, text):
        for name in re.findall(r"\b(?:in|clip)\.(?:mp4|mov|mkv|gif)\b", text):
            shutil.copy(self.video(self.clip, Path(name).suffix), name)
        if "film.mov" in text:
            shutil.copy(self.video(Clip(fps="24000/1001"), ".mov"), "film.mov")
        if "rushes/" in text:
            Path("rushes").mkdir()
            shutil.copy(self.video(self.clip, ".mp4"), "rushes/a.mp4")
        if "mine.safetensors" in text:
            shutil.copy(ROOT / "vs_diffuseslide/models/mivid/mivid.safetensors", "mine.safetensors")

    def sh(self, block):
        for line in block.lines:
            if excused(line):
                continue
            self.supply(line)
            piped = b""
            for stage in line.split(" | "):
                program, *arguments = shlex.split(stage)
                piped = {"vs-diffuseslide": self.command, "ffmpeg": self.ffmpeg}[program](
                    arguments, piped
                )

    def ffmpeg(self, arguments, piped):
        need_ffmpeg()
        command = ["ffmpeg", "-v", "error", *arguments]
        printed = subprocess.run(command, input=piped, stdout=subprocess.PIPE, check=True).stdout
        if arguments[-1] != "-":
            assert len(pictures(arguments[-1])[0]) > self.clip.frames
            Path(arguments[-1]).unlink()
        return printed

    def command(self, arguments, piped=b""):
        parsed = make_parser().parse_args(arguments)
        given = vars(parsed)
        outputs = [given[x] for x in ("destination", "review", "markers") if given.get(x)]
        outputs = [path for path in outputs if str(path) != "-"]
        for path in outputs:
            path.unlink(missing_ok=True)
        self.monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        self.capture.readouterr()
        status = main(arguments)
        printed, said = self.capture.readouterr()
        assert status == 0, said.decode()
        if given.get("dry_run"):
            assert b"frames at" in printed and not any(path.exists() for path in outputs)
            return printed
        for path in outputs:
            assert (path / "a.mp4" if path.is_dir() else path).stat().st_size
        assert outputs or printed or said
        return printed

    def toml(self, block):
        """It is saved as fixes.toml, for the commands that follow, and tried at once."""
        Path("fixes.toml").write_text(block.text)
        self.supply("in.mp4")
        entries = tomllib.loads(block.text)
        if "region" in entries:
            job = "repair in.mp4 fixed.mp4"
        else:
            frames = [int(n) for track in entries.get("track", []) for n in track["points"]]
            job = f"interpolate in.mp4 fixed.mp4 --factor 2 --start {min(frames, default=0) / 30}"
        self.command(f"{job} --fixes fixes.toml".split())

    def python(self, block):
        """Every clip that a statement gives must render, at its start, middle and end."""
        self.supply(f"in.mp4 {block.text}")
        clip = decoded("in.mp4")
        names = {name: getattr(vs_diffuseslide, name) for name in vs_diffuseslide.__all__}
        names |= {
            "clip": clip,
            "audio": vs.core.bs.AudioSource("in.mp4", cachemode=0),
            "other": vs.core.std.Interleave([clip, clip]),
            "frames": [
                luma(pan(1, 3, size=(64, 48)), n).astype(np.uint8)[..., None] for n in (0, 1)
            ],
        }
        results = []
        try:
            for statement in ast.parse(block.text).body:
                code = ast.unparse(statement)
                if isinstance(statement, ast.Expr):
                    results.append(eval(code, names))
                else:
                    exec(code, names)
            results += [getattr(x, "clip", x) for x in vs.get_outputs().values()]
        finally:
            vs.clear_outputs()
        for node in [*results, names["clip"]]:
            if node is not None:
                for n in (0, node.num_frames // 2, node.num_frames - 1):
                    assert np.isfinite(node.get_frame(n)[0]).all()


@pytest.mark.parametrize("section", SECTIONS)
def test_the_examples_run(section, video, tmp_path, monkeypatch, capfdbinary, coarse):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWD", str(tmp_path))
    reader = Reader(CLIPS.get(section, Clip()), video, monkeypatch, capfdbinary)
    for block in SECTIONS[section]:
        {"sh": reader.sh, "toml": reader.toml, "python": reader.python}[block.language](block)


def test_the_pal_recipe_keeps_every_frame(video, tmp_path, undoubled):
    [line] = [line for line in SHELL_LINES if "same-frames.mov" in line]
    source, out = video(Clip(30, "24000/1001"), ".mov"), tmp_path / "out.mkv"
    assert main(["retime", str(source), str(out), *line.split()[4:], "--codec", "ffv1"]) == 0
    assert decoded(out).fps == 25
    assert np.array_equal(pictures(out, "yuv420p")[1], pictures(source, "yuv420p")[1])


def test_lines_that_are_not_run_still_have_valid_flags_and_files():
    commands = 0
    for line in filter(excused, SHELL_LINES):
        if typed := re.search(r"vs.diffuseslide (\w+ [^|&]*)", line):
            make_parser().parse_args(shlex.split(typed[1]))
            commands += 1
        for path in re.findall(r"\b(?:scripts|examples|tests)/[\w.]+", line):
            assert (ROOT / path).exists(), line
    assert commands


def test_this_files_lists_are_not_stale():
    assert {pattern for line in SHELL_LINES for pattern in excused(line)} == set(NOT_RUN)
    assert set(CLIPS) <= set(SECTIONS)
    others = text_of(ROOT / "tests/test_examples.py")
    for section, tests in RUN_ELSEWHERE.items():
        assert any(block.section == section for block in BLOCKS)
        assert all(f"def {name}(" in others for name in tests)


def test_no_command_hides_in_a_block_without_a_language():
    prose = [line for block in BLOCKS if block.language in PROSE for line in block.lines]
    assert not [line for line in prose if re.match(r"vs-diffuseslide \w|python|vspipe", line)]


def test_the_manual_names_every_command_flag_keyword_and_setting():
    manual = "".join(map(text_of, PAGES))
    [commands] = [x.choices for x in make_parser()._actions if x.dest == "command"]
    keywords = [*Keywords.__annotations__, *(x.name for x in fields(vs_diffuseslide.Settings))]
    flags = {x for command in commands.values() for x in command._option_string_actions}
    flags -= {"-h", "--help", *(f"--{x.replace('_', '-')}" for x in Keywords.__annotations__)}
    assert not [x for x in flags if not re.search(rf"{x}(?![\w-])", manual)]
    assert not [x for x in commands if f"`{x}" not in text_of(ROOT / "docs/command-line.md")]
    assert not [x for x in keywords if f"`{x}`" not in text_of(ROOT / "docs/reference.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(text_of(page)))
    assert links
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(text_of(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    table = text_of(PAGES[0]).split("## Manual")[1]
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table]
