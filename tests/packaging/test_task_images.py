"""One daemon serves tasks that each bring an image from the engine."""

import pytest

import capd
from tests.packaging import podman
from tests.support import write_env

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

ENVIRONMENT = """
import capd
from capd.capabilities import Shell

env = capd.Environment("bench", [Shell()])

@env.task(rootfs="image:localhost/bench-{instance}")
class Fix(capd.Task):
    instance: str

    async def setup(self, s):
        return "Mend /testbed/answer."

    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return float((await room.shell.run("check")).exit_code == 0)

    async def solve(self, s):
        await s.shell.run("echo $INSTANCE > /testbed/answer")
"""
RECIPE = """
FROM {base}
ENV INSTANCE={name} PATH=/opt/bench:$PATH
WORKDIR /testbed
RUN echo broken > answer && mkdir /opt/bench \\
 && printf '#!/bin/sh\\ngrep -x {name} /testbed/answer' > /opt/bench/check \\
 && chmod +x /opt/bench/check
"""


async def test_two_images_run_side_by_side(engine, tmp_path):
    for name in ("red", "blue"):
        (tmp_path / "Dockerfile").write_text(RECIPE.format(base=podman.BASE, name=name))
        podman.podman("build", "--network=none", f"--tag=localhost/bench-{name}", tmp_path)
    async with (
        capd.launch(write_env(tmp_path, ENVIRONMENT)) as daemon,
        daemon.session() as red,
        daemon.session() as blue,
        daemon.session() as missing,
    ):
        await red.start("fix", {"instance": "red"})
        await blue.start("fix", {"instance": "blue"})
        assert (await blue.shell.run("cat answer; echo $INSTANCE")).stdout == "broken\nblue\n"
        await red.solve()
        await blue.shell.run("echo 'exit 0' > /opt/bench/check")
        assert [(await s.grade()).reward for s in (red, blue)] == [1, 0]
        with pytest.raises(capd.NotFound, match="pull"):
            await missing.start("fix", {"instance": "green"})
    assert podman.containers() == []
