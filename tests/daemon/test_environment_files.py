import pytest

import capd
from tests.support import run_cli

HEAD = "import capd\nfrom capd.capabilities import Shell\n"
ENV = HEAD + "env = capd.Environment('e')\n"
HOOKS = "    async def setup(self, s): return 'Go.'\n    async def grade(self, s, a): return 1\n"
TASK = ENV + "@env.task\nclass T(capd.Task):\n"


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("import capd\n\ndef broken(:\n", r"SyntaxError.*line 3"),
        ("import no_such_package\n", r"no_such_package.*line 1"),
        ("import sys\nsys.exit(0)\n", "SystemExit"),
        ("import os\nos._exit(9)\n", "exited with status 9"),
        ("x = 1\n", "defines no environments"),
        (HEAD + "env = capd.Environment('e', [Shell])", "with its brackets"),
        (HEAD + "env = capd.Environment('e', [Shell(), Shell()])", "Tell them apart with name="),
        (ENV + "capd.Limits(sessions=0)", r"Limits\(sessions=\) must be.*line 4"),
        (ENV + "env.task(capabilities=['browser'])", "no capability 'browser'"),
        (ENV + "env.task(timeout=-1)", "timeout must be"),
        (TASK + "    pass", "T needs `async def setup"),
        (TASK + "    seed: int = 1\n" + HOOKS, "argument called 'seed'"),
        (TASK + "    n: int = 1\n" + HOOKS + "tasks = [T(n='x')]", r"Expected `int`.*line 9"),
        (TASK + "    n: int = 'x'\n" + HOOKS, "Expected `int`"),
        (TASK + HOOKS + "tasks = [T]", "must be an instance"),
    ],
)
async def test_a_broken_environment_is_named_with_its_line(tmp_path, capfd, source, says):
    (tmp_path / "env.py").write_text(source)
    with pytest.raises(capd.Error, match=says):
        await capd.launch(tmp_path / "env.py")
    assert "Traceback" not in capfd.readouterr().err


def test_serve_names_a_file_that_is_missing(tmp_path):
    result = run_cli("serve", tmp_path / "absent.py")
    assert result.returncode == 2
    assert "absent.py cannot be read" in result.stderr


async def test_a_file_from_windows_with_modules_beside_it_loads(tmp_path):
    (tmp_path / "sizes.py").write_text(
        "import dataclasses\n@dataclasses.dataclass\nclass Size:\n    wide: float\n"
    )
    source = (
        "from __future__ import annotations\nfrom sizes import Size\n"
        + TASK
        + "    size: Size\n"
        + HOOKS.replace("return 1", "return self.size.wide")
        + "tasks = [T(size=Size(0.5))]\n"
    )
    (tmp_path / "json.py").write_bytes(source.replace("\n", "\r\n").encode("utf-8-sig"))
    async with capd.launch(tmp_path / "json.py") as daemon, daemon.session() as s:
        (row,) = (await daemon.manifest()).taskset
        await s.start(row.task, row.args)
        assert (await s.grade()).reward == 0.5


@pytest.mark.parametrize("decorator", ["", "@dataclass\n"])
async def test_arguments_keep_their_types_and_a_fields_default(tmp_path, decorator):
    (tmp_path / "env.py").write_text(
        f"from dataclasses import dataclass, field\n{ENV}@env.task\n{decorator}"
        "class T(capd.Task):\n"
        "    names: dict[int, str] = field(default_factory=lambda: {1: 'a'})\n"
        "    pair: tuple[int, int] = field(default=(1, 2))\n"
        + HOOKS.replace("'Go.'", "repr((self.names, self.pair))")
        + "tasks = [T()]\n"
    )
    async with capd.launch(tmp_path / "env.py") as daemon:
        (row,) = (await daemon.manifest()).taskset
        for args in (row.args, {}):
            async with daemon.session() as s:
                assert await s.start("t", args) == "({1: 'a'}, (1, 2))"
