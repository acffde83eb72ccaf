"""Declaring a robot, and what is said when the machine lacks something."""

import os
import subprocess
import sys

import pytest

import capd
from capd.capabilities import Robot
from capd.capabilities.robot import Box, RobotSpec

DIAGNOSE = """
from capd import Unsupported
from capd.capabilities import Robot
try:
    print(Robot.diagnose())
except Unsupported as error:
    print(error)
"""


def python(source, **variables):
    env = {k: v for k, v in os.environ.items() if k not in ("MUJOCO_GL", "DISPLAY")} | variables
    return subprocess.check_output([sys.executable, "-c", source], env=env, text=True, timeout=120)


@pytest.mark.parametrize(
    ("declare", "remedy"),
    [
        (lambda: Robot.sim("so100"), "so101"),
        (lambda: Robot.sim("so101", scene="pickplace"), "Did you mean 'pick_place'"),
        (lambda: Robot.sim("so101", cameras=["top"]), "front, wrist"),
        (lambda: Robot.sim("so101", cameras="front"), "list of names"),
        (lambda: Robot.sim("so101", cameras={"front": (0, 10)}), "width, height"),
        (lambda: Robot.sim("so101", cameras={"front": 640}), "width, height"),
        (lambda: Robot("so101"), "Robot.sim"),
        (lambda: Robot(print, timeout=0), "above 0"),
        (lambda: Box(6), "shape such as"),
        (lambda: Box((2,), low=1, high=0), "at most"),
        (lambda: Box((2,), names=["one"]), "2 names"),
        (lambda: RobotSpec(action=Box((1,)), observation={"a": (3,)}), "Box"),
    ],
)
def test_a_wrong_declaration_says_what_to_write(declare, remedy):
    with pytest.raises(capd.Error, match=remedy):
        declare()


def test_declaring_a_robot_loads_nothing_heavy():
    loaded = python(
        "import sys, capd.harnesses.arm; from capd.capabilities.robot import Robot, so101;"
        "Robot.sim('so101'); print({'numpy', 'mujoco', 'PIL'} & sys.modules.keys())"
    )
    assert loaded == "set()\n"


def test_kinematics_need_no_mujoco():
    python(
        "import sys; sys.modules['mujoco'] = None; from capd.capabilities.robot import so101;"
        "so101.Arm, so101.forward([0] * 6)"
    )


async def test_a_missing_extra_stops_the_daemon_with_the_install_line(serve):
    with pytest.raises(capd.Error, match=r"capd\[robot\].*pip install"):
        await serve(
            "import sys; sys.modules['mujoco'] = None\n"
            "import capd; from capd.capabilities import Robot\n"
            "env = capd.Environment('bare', [Robot.sim('so101')])\n"
        )


def test_the_diagnosis_names_mujoco_and_the_renderer():
    diagnosis = python(DIAGNOSE)
    assert "MuJoCo " in diagnosis
    assert "through EGL" in diagnosis
    assert "in software" in diagnosis or "on a GPU" in diagnosis


def test_missing_gl_libraries_say_what_to_install(tmp_path):
    for library in ("libEGL.so.1", "libOSMesa.so.8"):
        (tmp_path / library).write_text("not a library")
    assert "apt-get install libegl1" in python(DIAGNOSE, LD_LIBRARY_PATH=str(tmp_path))


@pytest.mark.parametrize("first", ["", "import mujoco, OpenGL.GL"])
def test_frames_render_whatever_was_imported_first(first):
    brightness = python(
        f"{first}\nfrom capd.capabilities import Robot\n"
        "arm = Robot.sim('so101')._backend(); arm.reset(0, {}); print(arm.render('front').mean())"
    )
    assert float(brightness) > 50
