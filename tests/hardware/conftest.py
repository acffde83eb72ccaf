import contextlib

import pytest

from tests.hardware.rig import Rig
from tests.hardware.stand_in import StandIn


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("rig"))) as rig:
        yield rig


@pytest.fixture
def servos(tmp_path):
    with contextlib.closing(StandIn(tmp_path)) as servos:
        yield servos
