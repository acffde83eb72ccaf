"""`Task.prepare`, and the cache that keeps what it made."""

import asyncio
import subprocess
import zipfile

import pytest

import capd
from tests.support import write_env

ENVIRONMENT = """
from pathlib import Path
import capd
from capd.capabilities import Shell

HERE = Path(__file__).parent
env = capd.Environment("prepared", [Shell()])
GREETING = "hello"

def greeting():
    return GREETING

@env.task(prepare_timeout=60)
class Build(capd.Task):
    size: int = 1
    tags: frozenset[str] = frozenset("abcdef")  # in another order in every process

    async def prepare(self, s):
        import helper

        await s.files.write("/opt/helped", helper.WORD)
        with open(HERE / "builds", "a") as log:
            print(self.size, file=log)
        await s.files.upload(HERE / "data.txt", "data.txt")
        await s.shell.run(f"head -c {self.size} /dev/urandom > made; echo {greeting()} > /opt/said")
        await s.shell.run("echo home > ~/note; rm /usr/bin/tac; sleep 600 &")
        assert not (HERE / "broken").exists(), "the mirror is down"

    async def setup(self, s):
        return "Go."

    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return float((await room.shell.run("cat /opt/said made mine")).exit_code == 0)

@env.task
class Other(capd.Task):
    async def setup(self, s):
        return "Nothing is prepared."

    async def grade(self, s, answer):
        return 0
"""


@pytest.fixture
def env(tmp_path, cache):
    (folder := tmp_path / "env").mkdir()
    (folder / "data.txt").write_text("data\n")
    (folder / "helper.py").write_text('WORD = ""')
    return write_env(folder, ENVIRONMENT)


def builds(env):
    return env.with_name("builds").read_text().split()


async def look(daemon, command="md5sum made", task="build", **args):
    async with daemon.session() as s:
        await s.start(task, args)
        result = await s.shell.run(command)
        return result.stdout + result.stderr


async def test_sixteen_sessions_share_one_build_and_nothing_else(env):
    async with capd.launch(env) as daemon:
        seen = await asyncio.gather(*(look(daemon, "md5sum made; rm made") for _ in range(16)))
        assert len(set(seen)) == 1
        assert builds(env) == ["1"]
        listing = "cat /opt/said ~/note data.txt; type -t tac; pgrep sleep"
        assert await look(daemon, listing) == "hello\nhome\ndata\n"
        assert await look(daemon, "ls; ls ~; type -t tac", "other") == "file\n"
        assert await look(daemon, "wc -c < made", size=2) == "2\n"
        async with daemon.session() as s:
            await s.files.write("mine", "written before the start")
            await s.start("build")
            await s.shell.run("rm /opt/said; echo changed > data.txt")
            async with s.fork() as child:
                assert (await child.shell.run("ls /opt/said; cat data.txt")).stdout == "changed\n"
                assert (await child.grade()).reward == 1  # in a clean room, on the prepared system
        assert builds(env) == ["1", "2"]


async def test_a_build_lasts_until_its_code_or_its_inputs_change(env):
    async def after(file, old, new):
        file.write_text(file.read_text().replace(old, new))
        async with capd.launch(env) as daemon:
            if not old:
                await look(daemon, size=2)  # its process has imported the helper by the next
            return await look(daemon, "cat /opt/said data.txt /opt/helped"), builds(env).count("1")

    assert await after(env, "", "") == ("hello\ndata\n", 1)
    other = '# A comment.\n        return "Another task changes."'
    assert await after(env, 'return "Nothing is prepared."', other) == ("hello\ndata\n", 1)
    assert await after(env, '"hello"', '"goodbye"') == ("goodbye\ndata\n", 2)
    assert await after(env.with_name("data.txt"), "data", "more") == ("goodbye\nmore\n", 3)
    assert await after(env.with_name("helper.py"), '""', '"!"') == ("goodbye\nmore\n!", 4)


async def test_a_failed_build_is_an_error_for_all_and_is_not_kept(env, cache):
    env.with_name("broken").touch()
    async with capd.launch(env) as daemon, capd.launch(env) as second:
        failures = await asyncio.gather(look(daemon), look(daemon), return_exceptions=True)
        for failure in failures:
            assert isinstance(failure, capd.TaskError)
            assert "build.prepare" in str(failure)
            assert "the mirror is down" in str(failure)
        assert list(cache.iterdir()) == []
        env.with_name("broken").unlink()
        before = len(builds(env))
        first, other = await asyncio.gather(look(daemon), look(second))
        assert first == other
        assert len(builds(env)) == before + 1  # two daemons, one build


async def test_the_cache_keeps_to_its_size_and_spares_what_is_in_use(env, cache, monkeypatch):
    monkeypatch.setenv("CAPD_CACHE_BYTES", str(2_500_000))
    async with capd.launch(env) as daemon, daemon.session() as held:
        await held.start("build", {"size": 1_000_000})
        for size in (1_000_001, 1_000_002, 1_000_003, 1_000_001):
            assert await look(daemon, "wc -c < made", size=size) == f"{size}\n"
            assert len(list(cache.iterdir())) == 2
        assert builds(env).count("1000001") == 2
        await held.files.write("mine", "")
        assert (await held.grade()).reward == 1


async def test_without_namespaces_each_session_prepares_for_itself(env):
    source = env.read_text().replace("; rm /usr/bin/tac; sleep 600 &", "")
    env.write_text(source.replace("/opt/", ""))
    async with capd.launch(env, unisolated=True) as daemon:
        assert [await look(daemon, "cat ~/note") for _ in range(2)] == ["home\n"] * 2
        assert builds(env) == ["1", "1"]
        async with daemon.session() as s:
            with pytest.raises(capd.Unsupported, match="namespaces"):
                await s.checkpoint()


REPOSITORIES = """
from pathlib import Path
import capd
from capd.capabilities import Shell

HERE = Path(__file__).parent
env = capd.Environment("repositories", [Shell()])

@env.task(prepare_network="closed")
class Repository(capd.Task):
    version: str

    async def prepare(self, s):
        await s.files.upload(HERE / "origin", "/tmp/origin")
        result = await s.shell.run(
            f"git clone -q -b v{self.version} /tmp/origin . && "
            "pip install -q --no-index -f /tmp/origin/wheels -r requirements.txt",
            timeout=150,
        )
        assert result.exit_code == 0, result.stderr

    async def setup(self, s):
        return "Which version of widget is installed?"

    async def grade(self, s, answer):
        return float(answer.strip() == self.version)

    async def solve(self, s):
        return (await s.shell.run("python3 -c 'import widget; print(widget.VERSION)'")).stdout
"""


async def test_two_repositories_with_conflicting_packages_run_side_by_side(tmp_path, cache):
    (wheels := tmp_path / "origin" / "wheels").mkdir(parents=True)
    for version in "12":
        with zipfile.ZipFile(wheels / f"widget-{version}-py3-none-any.whl", "w") as wheel:
            about = f"widget-{version}.dist-info"
            wheel.writestr("widget.py", f"VERSION = {version}")
            wheel.writestr(
                f"{about}/METADATA", f"Metadata-Version: 2.1\nName: widget\nVersion: {version}"
            )
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{about}/RECORD", "")
        script = f"""git init -q; echo widget=={version} > requirements.txt
            git add requirements.txt
            git -c user.name=t -c user.email=t@localhost commit -qm {version}
            git tag v{version}"""
        subprocess.run(["bash", "-ec", script], cwd=wheels.parent, check=True)
    async with (
        capd.launch(write_env(tmp_path, REPOSITORIES)) as daemon,
        daemon.session() as one,
        daemon.session() as two,
    ):
        await asyncio.gather(
            one.start("repository", {"version": "1"}), two.start("repository", {"version": "2"})
        )
        assert [await s.solve() for s in (one, two)] == ["1\n", "2\n"]
