import asyncio
import base64
import os
from unittest import mock

import psutil
import pytest

import capd
from tests.support import eventually, living, write_env

SECRET = 's3cr"et/k+ey 0123'
ENV = """
import base64, json, os, time, urllib.parse, xml.dom.minidom
import statistics as stats
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import capd
from pydantic import BaseModel, Field
from capd.capabilities import Shell

limits = capd.Limits(output_bytes=10_000)
env = capd.Environment("tools", [Shell()], secrets=["TOOL_KEY"], limits=limits)
UNIT = "words"


@env.task
class Shop(capd.Task):
    item: str = "tea"

    async def setup(self, s):
        self.basket = []
        return f"Buy {self.item}. {env.secrets['TOOL_KEY']}"

    async def grade(self, s, answer):
        if answer == "fail":
            raise ValueError(os.environ["TOOL_KEY"])
        late = await s.files.exists("late")
        reason = env.secrets["TOOL_KEY"]
        part = capd.Part("bought", self.basket == [self.item] * 3 and not late, reason=reason)
        return capd.Grade(parts=[part], reason=reason)


@env.task(capabilities=["shell"])
class Bare(Shop):
    pass


@dataclass
class Box:
    size: int


@env.tool
def pack(box: Box, speed: Literal["slow", "fast"] = "slow"):
    '''Packs a box.'''
    return {"box": box, "speed": speed}


class Crate(BaseModel):
    size: int = Field(gt=0)
    inner: "Crate | None" = None


@env.task
class Ship(capd.Task):
    crate: Crate = Crate(size=2)

    async def setup(self, s):
        return f"Ship {self.crate.size}."

    async def grade(self, s, answer):
        return self.crate.size


@env.tool
def ship(crate: Crate | None = None, days: Annotated[int | None, Field(le=9)] = 3):
    '''Ships a crate.'''
    return [crate, crate and crate.size, days]


@env.tool
async def buy(task: Shop):
    '''Buys the item.'''
    time.sleep(0.05)
    task.basket.append(task.item)


@env.tool
def count(task: capd.Task) -> int:
    '''Counts its calls.'''
    task.calls = getattr(task, "calls", 0) + 1
    return task.calls


@env.tool
async def run(s: capd.Session, command: str) -> str:
    '''Runs a command with the key.'''
    return (await s.shell.run(command, env={"KEY": env.secrets["TOOL_KEY"]})).stdout


env.tool(run, name="run_briefly", timeout=2)


@env.tool
def evaluate(code: str):
    '''Evaluates Python.'''
    return eval(code, {**globals(), "key": env.secrets["TOOL_KEY"]})


@env.tool(timeout=1.5)
def spin(note: str):
    '''Never returns.'''
    Path(note).write_text(str(os.getpid()))
    while True:
        pass


def throw(error):
    raise error


@env.tool(sandbox=True)
def measure(path: str, wait: float = 0) -> dict:
    '''Measures a file.'''
    print(f"noise {vars(xml.dom.minidom)['Text']}")
    time.sleep(wait)
    return {UNIT: stats.mean(len(line.split()) for line in Path(path).read_text().splitlines())}


env.tool(measure, name="measure_briefly", sandbox=True, timeout=0.5)
"""


@pytest.fixture(scope="module")
async def daemon(serve):
    with mock.patch.dict(os.environ, TOOL_KEY=SECRET):
        return await serve(ENV)


@pytest.fixture
async def kit(s):
    await s.start("shop")
    async with capd.harnesses.attach(s.as_agent()) as attached:
        yield attached


async def test_a_function_is_offered_beside_the_other_tools_with_its_types(kit):
    specs = {spec["name"]: spec for spec in kit.specs("mcp")}
    assert {"bash", "pack", "measure"} <= set(specs)
    assert specs["pack"]["description"] == "Packs a box."
    assert specs["pack"]["inputSchema"]["required"] == ["box"]
    assert list(specs["run"]["inputSchema"]["properties"]) == ["command"]
    result = await kit.call("pack", {"box": {"size": "3"}, "speed": None})
    assert result.text == '{"box": {"size": 3}, "speed": "slow"}'


async def test_pydantic_models_are_arguments_and_results(kit):
    result = await kit.call("ship", {"crate": {"size": 1}})
    assert result.text == '[{"size": 1, "inner": null}, 1, 3]'
    (spec,) = (spec for spec in kit.specs("anthropic") if spec["name"] == "ship")
    crate = spec["input_schema"]["properties"]["crate"]["anyOf"][0]
    assert crate["properties"]["inner"]["anyOf"][0]["required"] == ["size"]


async def test_a_task_takes_a_pydantic_model_too(s):
    assert await s.start("ship", {"crate": {"size": 5}}) == "Ship 5."
    assert (await s.grade()).reward == 5


async def test_null_is_passed_on_where_the_type_allows_it(kit):
    assert (await kit.call("ship", {"days": None})).text == "[null, null, null]"


async def test_a_choice_of_texts_has_a_type(kit):
    (spec,) = (spec for spec in kit.specs("gemini") if spec["name"] == "pack")
    assert spec["parameters_json_schema"]["properties"]["speed"]["type"] == "string"


@pytest.mark.parametrize(
    ("name", "args", "said"),
    [
        ("pack", {"box": {"size": "big"}}, "box.size"),
        ("ship", {"crate": {"size": 0}}, "greater than 0"),
        ("ship", {"days": 10}, "<= 9"),
        ("pack", {}, "needs the argument 'box'"),
        ("buy", {"task": 1}, "no argument 'task'"),
        ("evaluate", {"code": "1 / 0"}, "ZeroDivisionError: division by zero"),
        ("evaluate", {"code": "throw(SystemExit(3))"}, "SystemExit"),
        ("evaluate", {"code": "os._exit(3)"}, "did not finish"),
        ("measure", {"path": "missing"}, "FileNotFoundError"),
        ("measure", {"path": 5}, "path"),
        ("measure_briefly", {"path": "x", "wait": 60}, "timed out after 0.5 s"),
    ],
)
async def test_what_goes_wrong_in_a_tool_is_a_result(kit, name, args, said):
    result = await kit.call(name, args)
    assert result.is_error
    assert said in result.text


async def test_a_tool_can_report_an_outage_that_is_not_the_agents_doing(kit):
    with pytest.raises(capd.Unavailable, match=r"^down: <secret>$"):
        await kit.call("evaluate", {"code": "throw(capd.Unavailable('down: ' + key))"})


async def test_results_carry_images_and_are_bounded(kit):
    result = await kit.call("evaluate", {"code": "['seen', capd.Image(b'123', 1, 1, 'raw')]"})
    assert (result.text, result.images) == ("seen", [capd.Image(b"123", 1, 1, "raw")])
    result = await kit.call("evaluate", {"code": "'é' * 50_000"})
    assert "90000 bytes cut" in result.text


async def test_a_tool_that_spins_delays_nobody_and_is_killed_at_its_timeout(s, kit, tmp_path):
    note = tmp_path / "pid"
    spinning = asyncio.create_task(kit.call("spin", {"note": str(note)}))
    worker = psutil.Process(int(await eventually(lambda: note.exists() and note.read_text())))
    await s.info()
    assert not spinning.done()
    assert "timed out after 1.5 s" in (await spinning).text
    await eventually(lambda: not living([worker]))


async def test_what_a_tool_started_in_the_session_ends_with_it(s, kit):
    async def sleeping():
        return (await s.shell.run("pgrep -x sleep")).exit_code == 0

    assert (await kit.call("run_briefly", {"command": "sleep 60"})).is_error
    assert not await sleeping()
    call = asyncio.create_task(kit.call("run", {"command": "sleep 60"}))
    await eventually(sleeping)
    await s.grade()
    assert not await sleeping()
    with pytest.raises(capd.PermissionDenied):
        await call


async def test_state_on_the_task_is_private_to_a_session_and_reaches_the_grader(daemon, s, kit):
    await asyncio.gather(*[kit.call("buy") for _ in range(3)])
    async with daemon.session() as other:
        assert [(await other.tools.call("count")).text for _ in range(2)] == ["1", "2"]
    assert (await s.tools.call("count")).text == "1"
    assert (await s.info()).steps == 3
    assert (await s.grade()).reward == 1


async def test_a_tool_in_the_sandbox_sees_the_sessions_files(s, kit):
    await s.files.write("poem", "so much\ndepends upon a red\n")
    assert (await kit.call("measure", {"path": "poem"})).text == '{"words": 3}'


async def test_a_task_that_does_not_grant_the_tools_hides_them(s):
    await s.start("bare")
    with pytest.raises(capd.PermissionDenied):
        await s.as_agent().tools.call("count")


async def test_a_secret_reaches_tools_and_graders_but_no_agent_and_no_trace(s, kit):
    assert (await kit.call("evaluate", {"code": "len(key)"})).text == str(len(SECRET))
    leaks = [
        "key",
        "{'k': key}",
        "throw(KeyError(key))",
        "urllib.parse.urlencode({'k': key})",
        "base64.b64encode(b'user:' + key.encode())",
        "'x' * 4995 + key + 'x' * 9000",
    ]
    seen = [(await kit.call("evaluate", {"code": code})).text for code in leaks]
    seen.append((await kit.call("run", {"command": 'echo "$KEY"'})).text)
    assert all("<secr" in text for text in seen)
    seen.append((await kit.call("bash", {"command": "env; cat /proc/*/environ"})).text)
    seen.append((await s.as_agent().info()).prompt)
    with pytest.raises(capd.TaskError, match="ValueError: <secret>"):
        await s.grade("fail")
    seen.append(repr(await s.grade()))
    events = [event async for event in s.trace()]
    everything = repr([seen, events])
    assert "s3cr" not in everything
    assert base64.b64encode(SECRET.encode()[1:7]).decode() not in everything
    assert any(e.in_tool and e.role == "controller" and "KEY" in repr(e.requests) for e in events)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("@env.tool\ndef f(x: int): pass", "needs a docstring"),
        ("@env.tool\ndef f(x): 'Doc.'", "needs a type"),
        ("@env.tool\ndef f(*x: int): 'Doc.'", "named arguments"),
        ("@env.tool\ndef f():\n 'Doc.'\n yield", "not yield"),
        ("@env.tool\ndef f(s: capd.Session): 'Doc.'", "async def"),
        ("@env.tool(timeout=0)\ndef f(): 'Doc.'", "above 0"),
        ("@env.tool(sandbox=True)\ndef f():\n 'Doc.'\n return env.secrets", "uses 'env'"),
        ("K = env.secrets['K']\n@env.tool(sandbox=True)\ndef f():\n 'Doc.'\n K", "a secret"),
        ("capd.Environment('x', secrets=['NO_SUCH_KEY'])", "NO_SUCH_KEY"),
    ],
)
async def test_a_tool_that_cannot_work_is_refused_at_the_start(tmp_path, lines, said):
    head = "import capd\nenv = capd.Environment('x', secrets={'K': 'long enough'})\n"
    with pytest.raises(capd.BadEnvironment, match=said):
        await capd.launch(write_env(tmp_path, head + lines))
