import pytest

import capd
from tests.daemon.relay import Relay


@pytest.mark.full
async def test_a_silent_command_outlasts_many_keepalive_pings(daemon, s):
    async with Relay(daemon.url) as relay, capd.connect(relay.url, token=daemon.token) as far:
        same = await far.attach(s.id)
        result = await same.shell.run("sleep 90; echo done", timeout=120)
        assert (result.stdout, result.exit_code) == ("done\n", 0)
        assert relay.kept_its_first()
