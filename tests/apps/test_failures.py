"""Apps that do not start or that die, and whose fault that is."""

import pytest

import capd
from capd.capabilities import App
from tests.apps.tally import get
from tests.support import descendants, eventually, living, write_env

IMPOSTOR = "mkdir fake; cd fake; printf 7 > index.html; exec python3 -m http.server 8000"

BROKEN = """
import capd
from capd.capabilities import App, Shell

serve = "exec python3 -m http.server $PORT"
apps = [
    App("seq 5000; echo no database >&2; exit 4", port=81, name="exits"),
    App(["no-such-program"], port=81, name="missing"),
    App("bash server.sh", port=81, name="bare"),
    App("sleep 600 &", port=81, name="detaches"),
    App("echo waiting; sleep 600", port=81, ready_timeout=0.5, name="silent"),
    App(serve, port=81, ready_path="/health", ready_timeout=3, name="unhealthy"),
    App("sleep 600", ready_command="echo not yet; false", ready_timeout=1, name="unready"),
    App("bash run.sh", ready_command="rm up", shared=True, name="editable"),
]
env = capd.Environment("broken", [Shell(workspace="."), *apps])


class Plain(capd.Task):
    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        await s["editable"].restart()
        return 1


for app in apps:
    env.task(Plain, name=app.name, capabilities=["shell", app])
"""


@pytest.fixture(scope="module")
async def broken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    (folder / "run.sh").write_text("touch up; sleep 600")
    async with capd.launch(write_env(folder, BROKEN)) as daemon:
        yield daemon


async def gone(s):
    """The error that says that the app has died."""
    try:
        await s.app.ready()
    except capd.Error as error:
        return error
    return None


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("exits", r"(?s)status 4 before it was ready.*4999\n5000\nno database$"),
        ("missing", "(?s)not a virtual environment.*no-such-program: command not found"),
        ("bare", "an empty folder, unless the App has files="),
        ("detaches", "must stay in the foreground"),
        ("silent", r"(?s)not ready in 0.5 s .*nothing listens on port 81.*waiting"),
        ("unhealthy", "GET /health .*(404|no answer)"),
        ("unready", r"ready_command exits with 1 \(not yet\)"),
    ],
)
async def test_an_app_that_does_not_start_is_an_error_and_never_a_zero(broken, name, said):
    async with broken.session() as s:
        await s.start(name)
        for call in (s.as_agent().shell.run("true"), s[name].files.read("db"), s.grade()):
            with pytest.raises(capd.Crashed, match=said) as raised:
                await call
            assert len(str(raised.value)) < 2500
        if name == "exits":
            assert (await s[name].logs()).startswith("1\n2\n")


@pytest.mark.parametrize(("script", "reward"), [("touch up; sleep 600", 1), ("kill -9 $$", 0)])
async def test_an_agent_answers_for_the_shared_code_that_it_breaks(broken, script, reward):
    async with broken.session() as s:
        await s.start("editable")
        await s.as_agent().files.write("run.sh", script)
        grade = await s.grade()
        assert grade.reward == reward
        assert reward or "killed by SIGKILL" in grade.reason


@pytest.mark.parametrize(("adds", "reward"), [(0, 0), (1, 1)])
async def test_the_files_of_an_app_that_the_agent_stopped_are_graded(daemon, adds, reward):
    async with daemon.session() as s:
        await s.start("from_file")
        for path in ["/add"] * adds + ["/quit"]:
            await get(s.as_agent(), path)
        assert isinstance(await eventually(lambda: gone(s)), capd.Wrecked)
        assert (await s.grade()).reward == reward


async def test_an_agent_cannot_answer_the_grader_in_the_apps_place(daemon):
    async with daemon.session() as s:
        await s.start("from_port")
        agent = s.as_agent()
        assert "in use" in (await agent.shell.run(IMPOSTOR)).stderr
        await get(agent, "/quit")
        await eventually(lambda: gone(s))
        await agent.shell.spawn(IMPOSTOR)
        assert await eventually(lambda: get(agent)) == "7"
        grade = await s.grade()
        assert grade.reward == 0
        assert "status 3" in grade.reason
        assert grade.reason.endswith("asked to quit")
        with pytest.raises(capd.Wrecked, match="port 8000 is taken"):
            await s.app.restart()


async def test_an_app_that_dies_before_the_agent_acts_is_our_fault(daemon):
    async with daemon.session() as s:
        await get(s, "/quit")
        assert isinstance(await eventually(lambda: gone(s)), capd.Crashed)
        with pytest.raises(capd.Crashed, match="asked to quit"):
            await s.start("from_answer")
        await s.app.restart()
        assert await get(s) == "0"


async def test_an_app_that_the_host_kills_is_our_fault(daemon):
    async with daemon.session() as s:
        await s.start("from_answer")
        await get(s.as_agent())
        (server,) = (p for p in living(descendants(daemon.pid)) if "server.py" in p.cmdline())
        server.kill()
        await eventually(lambda: gone(s))
        with pytest.raises(capd.Crashed, match="killed by SIGKILL"):
            await s.grade("wrong")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "needs port="),
        ({"ready_command": "true", "ready_path": "/"}, "goes with port="),
        ({"port": "80"}, "1 to 65535"),
        ({"port": 70000}, "1 to 65535"),
        ({"port": 80, "ready_path": "/a b"}, "ready_path"),
        ({"port": 80, "ready_timeout": 0}, "ready_timeout"),
        ({"port": 80, "files": "web", "shared": True}, "no files="),
        ({"port": 80, "env": {"A": 1}}, "value of A"),
        ({"port": 80, "ready_command": []}, "A command"),
    ],
)
def test_wrong_arguments_are_named(options, said):
    with pytest.raises(capd.InvalidArgument, match=said):
        App("serve", **options)


async def test_a_missing_folder_stops_the_daemon(serve):
    with pytest.raises(capd.BadEnvironment, match="files='nowhere'"):
        await serve(BROKEN.replace('name="silent"', 'files="nowhere"'))
