"""Nothing moves a physical arm unasked. The arm is the emulator, whose bus is logged."""

import contextlib

import pytest

import capd
from capd.evals.robot import replaying
from tests.hardware.rig import Rig
from tests.support import write_env

ENV = """
import capd
from capd.capabilities import Robot

env = capd.Environment("arm", [Robot.so101({port!r}, calibration={file!r}, cameras=[])])

@env.task(capabilities=[])
class Think(capd.Task):
    async def setup(self, s):
        return "What is 6 times 7?"

    async def grade(self, s, answer):
        return float(answer == "42")

@env.task(max_steps=3)
class Move(Think):
    pass

@env.task(capabilities=[])
class Watch(Think):
    async def setup(self, s):
        await s.robot.step([0.3, -0.9, 0.3, 1.45, -1.52, 0.5])
        return "What did the arm do?"
"""


async def test_a_physical_arm_moves_only_on_request(tmp_path):
    with contextlib.closing(Rig(tmp_path)) as rig:
        source = ENV.format(port=str(rig.port), file=str(rig.file))
        async with capd.launch(write_env(tmp_path, source)) as daemon:
            before = len(rig.writes())
            report = await capd.evals.check(daemon, seeds=[0])
            spared = {skip.task for skip in report.skipped if "physical arm" in skip.reason}
            assert (report.findings, spared) == ([], {"move", "watch"})
            with pytest.raises(capd.WrongState, match="--move-arm"):
                await capd.evals.check(daemon, tasks=["move"])
            with pytest.raises(capd.InvalidArgument, match="move_arm=true"):
                await capd.evals.run(daemon, "random", tasks=["move"])
            ladder = await capd.evals.ladder(daemon, tasks=["move"], group=1)
            assert "physical arm" in ladder.tasks["move"].skipped["random"]
            (replayed,) = await capd.evals.replay(ladder.runs["null"], daemon)
            assert (replayed.status, "--move-arm" in replayed.detail) == ("unreplayable", True)
            with pytest.raises(capd.WrongState, match=r"physical arm.*--move-arm"):
                async with replaying(ladder.runs["null"], daemon):  # as a film would
                    pass
            assert not len(rig.steered())
            assert len(rig.writes()) == before

            await capd.evals.run(daemon, "random", tasks=["move"], agent_args={"move_arm": True})
            assert len(rig.steered())
