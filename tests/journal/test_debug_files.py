"""Lines of a stripped program, from a debug file in each place where debuggers look."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.programs import line_of
from symbolic.debuginfo import Archive

NAME = "cases/host_registrations"


def split(programs, flags, has_link=True):
    """Leaves a stripped `bin/app`, and its debug file as `info`."""
    Path("bin").mkdir()
    app = Path(shutil.copy(programs.build(NAME, *flags), "bin/app")).absolute()
    subprocess.run(["objcopy", "--only-keep-debug", app, "info"], check=True)
    link = ["--add-gnu-debuglink=info"] if has_link else []
    subprocess.run(["objcopy", "--strip-all", *link, app], check=True)
    return app


def line_with(trace, app, place):
    place.parent.mkdir(parents=True, exist_ok=True)
    Path("info").rename(place)
    folders = f"/missing:{Path('debug').absolute()}"
    (finding,) = trace(app, env=os.environ | {"GPULEAK_DEBUG_DIRS": folders}).report["findings"]
    return finding["holder"]["site"]["line"]


@pytest.mark.parametrize(
    ("place", "build_id"), [("bin", "none"), ("bin/.debug", "sha1"), ("debug{}", "sha1")]
)
def test_debuglink_is_followed(programs, trace, place, build_id):
    app = split(programs, [f"-Wl,--build-id={build_id}"])
    line = line_with(trace, app, Path(place.format(app.parent), "info"))
    assert line == line_of(NAME, "register")


def test_build_id_folder_is_searched(programs, trace):
    app = split(programs, ["-Wl,--build-id=sha1"], has_link=False)
    build_id = next(Archive.open(str(app)).iter_objects()).code_id
    place = Path(f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    assert line_with(trace, app, place) == line_of(NAME, "register")


@pytest.mark.parametrize("build_id", ["none", "sha1"])
def test_debug_file_of_another_build_gives_no_line(programs, trace, build_id):
    app = split(programs, [f"-Wl,--build-id={build_id}"])
    other = programs.build(NAME, f"-Wl,--build-id={build_id}", "-O0")
    subprocess.run(["objcopy", "--only-keep-debug", other, "info"], check=True)
    assert line_with(trace, app, Path("bin/info")) is None
