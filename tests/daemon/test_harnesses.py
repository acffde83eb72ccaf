import pytest

import capd
from capd.harnesses import Harness, Tool, attach


class Shouting(Harness):
    kinds = ("shell",)

    async def tools(self):
        return [Tool.from_function(self.shout)]

    async def shout(self, path: str, times: int = 1) -> str:
        """Reads a file aloud."""
        return (await self.session[self.capability].files.read(path)).decode().upper() * times


async def test_a_harness_of_ones_own_runs_in_the_callers_python(s):
    await s.start("count_lines", {"n": 1})
    async with attach(s.as_agent(), Shouting) as kit:
        assert kit.specs("chat") == [
            {
                "type": "function",
                "function": {
                    "name": "shout",
                    "description": "Reads a file aloud.",
                    "parameters": {
                        "type": "object",
                        "properties": {
                            "path": {"type": "string"},
                            "times": {"type": "integer", "default": 1},
                        },
                        "required": ["path"],
                        "additionalProperties": False,
                    },
                },
            }
        ]
        assert (await kit.call("shout", {"path": "notes.txt", "times": "2"})).text == "X\nX\n"
        assert (await kit.call("shout", {"path": "absent"})).is_error


@pytest.mark.parametrize(
    ("name", "args", "says"),
    [
        ("bsah", {}, "Did you mean 'bash'"),
        ("bash", {}, "needs the argument 'command'"),
        ("bash", {"command": "ls", "extra": 1}, "no argument 'extra'"),
        ("bash", {"command": ["ls"]}, "Expected `str`"),
        ("bash", {"command": "ls", "timeout": float("nan")}, "NaN"),
        ("bash", '{"command": "ls', "valid JSON"),
        ("bash", "[1]", "JSON object"),
        ("bash", "[" * 100_000, "valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_models_mistake_is_a_result(s, name, args, says):
    async with attach(s, "shell:shell") as kit:
        result = await kit.call(name, args)
    assert result.is_error
    assert says in result.text


async def test_two_capabilities_of_a_kind_get_tools_of_their_own(s):
    async with attach(s) as kit:
        assert {"shell_bash", "spare_bash"} <= {spec["name"] for spec in kit.specs("mcp")}
        with pytest.raises(capd.NotFound, match="no dialect 'chatt'"):
            kit.specs("chatt")


@pytest.mark.parametrize(("name", "says"), [("shel", "Did you mean"), ("arm", "needs a robot")])
async def test_a_harness_that_cannot_attach_says_why(s, name, says):
    with pytest.raises(capd.NotFound, match=says):
        await attach(s, name)


async def test_an_agent_cannot_use_up_the_graders_harnesses(s):
    await s.start("count_lines")
    for repeats in range(1, 33):
        await attach(s.as_agent(), *["shell"] * repeats)
    with pytest.raises(capd.LimitExceeded, match="32 different sets"):
        await attach(s.as_agent(), *["shell"] * 33)
    assert (await attach(s, "shell")).tools


async def test_a_huge_choice_of_harnesses_gets_a_short_refusal(s):
    with pytest.raises(capd.LimitExceeded, match="at most 64"):
        await attach(s.as_agent(), *["shell"] * 65)
    with pytest.raises(capd.NotFound) as refusal:
        await attach(s.as_agent(), "x" * 100_000)
    assert len(str(refusal.value)) < 1000
