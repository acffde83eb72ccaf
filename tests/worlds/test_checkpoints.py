"""Checkpoints, restores and forks of files, terminals and tasks."""

import asyncio
import contextlib
import os
import random

import pytest

import capd
from tests.support import descendants

ENVIRONMENT = """
import capd
from capd.capabilities import Shell

env = capd.Environment(
    "worlds", [Shell(workspace="seed")], limits=capd.Limits(disk_bytes=16 << 20, sessions=12)
)

@env.task(max_steps=4)
class Count(capd.Task):
    async def setup(self, s):
        self.secret = self.rng.randrange(10**9)
        self.terminal = await s.shell.terminal()
        await self.terminal.run(f"secret={self.secret}")
        return "Append to log."

    async def grade(self, s, answer):
        assert (await self.terminal.run("echo $secret")).stdout == f"{self.secret}\\n"
        return float((await s.shell.run("wc -l < log; rm log")).stdout)

@env.task(timeout=1)
class Hurry(Count):
    pass

@env.task
class Peek(Count):
    async def grade(self, s, answer):
        async with s.fork() as child:
            await child.shell.run("rm -r /workspace/*")
        return float((await s.shell.run("test -e a/f")).exit_code == 0)
"""
SEED = {"a/f": "1", "a/g": "2", "b/c/f": "3", "f": "4"}


@pytest.fixture(scope="module")
async def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds")
    (folder / "env.py").write_text(ENVIRONMENT)
    for path, text in SEED.items():
        (folder / "seed" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "seed" / path).write_text(text)
    async with capd.launch(folder / "env.py") as daemon:
        yield daemon


async def out(runner, command):
    result = await runner.run(command)
    assert result.exit_code == 0, result.stderr
    return result.stdout


async def files_of(session):
    lines = await out(session.shell, "grep -r '' . || :")
    return dict(line[2:].split(":") for line in lines.splitlines())


def random_change(rng, model):
    """Makes a change to `model`, and gives the command that does the same."""

    def some_path():
        return "/".join([*rng.choices("abc", k=rng.randrange(3)), rng.choice("fg")])

    def under(path):
        return [name for name in model if f"{name}/".startswith(f"{path}/")]

    kind, path = rng.choice(["write", "write", "delete", "rename"]), some_path()
    if kind == "write":
        model[path] = str(rng.randrange(10**6))
        return f"mkdir -p $(dirname {path}); echo {model[path]} > {path}"
    if rng.random() < 0.5:
        path = rng.choice("abc")
    target = rng.choice("abc") if path in "abc" else some_path()
    moved = {target + name[len(path) :]: model[name] for name in under(path)}
    if kind == "delete" or not moved or target == path:
        for name in under(path):
            del model[name]
        return f"rm -rf {path}"
    for name in under(path) + under(target):
        del model[name]
    model.update(moved)
    return f"rm -rf {target}; mkdir -p $(dirname {target}); mv {path} {target}"


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.full), 1])
async def test_random_histories_agree_with_a_plain_model(daemon, seed):
    rng, model, kept, depth = random.Random(seed), dict(SEED), [], 0
    s = await daemon.session()
    while depth < 55:  # how many checkpoints the present state has come through
        await out(s.shell, "set -e; " + "; ".join(random_change(rng, model) for _ in range(3)))
        kept.append((await s.checkpoint(), dict(model), depth + 1))
        await out(s.shell, random_change(rng, model))
        checkpoint, then, depth = kept[-1] if rng.random() < 0.85 else rng.choice(kept)
        if rng.random() < 0.8:
            await s.restore(checkpoint)
            model = dict(then)
        else:
            now = rng.random() < 0.5
            parent, before = s, dict(model)
            s, model = await parent.fork(None if now else checkpoint), dict(model if now else then)
            await out(s.shell, random_change(rng, model))
            assert await files_of(parent) == before
            await parent.close()
            kept = []
        assert await files_of(s) == model
    await s.close()


async def test_all_that_was_written_comes_back_as_it_was(s):
    await out(
        s.shell,
        """set -e; echo x > /etc/ours; rm /usr/bin/tac; echo t > /tmp/t; mkdir /new; ln -s f link
        echo h > one; ln one two; truncate -s 1G sparse; mkfifo pipe; touch -d 2001-02-03 old
        mkdir shut; echo in > shut/in; chmod 0 shut/in shut; rm -r b; mkdir b
        python3 -c "import os; os.setxattr('one', 'user.note', b'kept')" """,
    )
    look = """ls -lA --time-style=full-iso /workspace /workspace/b /tmp /new | grep -v '^total\\|^d'
        cat /etc/ours; ls /usr/bin/tac; stat -c '%a %n' shut /tmp
        chmod 700 shut shut/in; cat shut/in
        python3 -c "import os; print(os.getxattr('two', 'user.note'))" """
    checkpoint = await s.checkpoint()
    async with s.fork() as child:
        before = await out(s.shell, look)
        assert "b'kept'" in before
        assert await out(child.shell, look) == before
    await s.shell.run("rm -rf /workspace/* /etc /tmp/* /usr/bin/{cat,ls}")
    await s.restore(checkpoint)
    assert await out(s.shell, look) == before
    assert checkpoint.size < 1 << 20


async def test_links_in_place_of_the_kernels_folders_lead_nowhere(s, tmp_path):
    tmp_path.chmod(0o777)
    await out(s.shell, f"for d in dev sys; do mv /$d /old-$d; ln -s {tmp_path} /$d; done")
    async with s.fork() as child:
        assert await out(child.shell, "echo a > /dev/null; test -d /dev/pts; echo ok") == "ok\n"
    assert list(tmp_path.iterdir()) == []


async def test_terminals_start_again_and_processes_do_not(daemon, s):
    terminal = await s.shell.terminal()
    await out(terminal, "cd a; plain=1; export shown=2; f() { echo 3; }")
    await s.shell.spawn(["sleep", "4321"])
    async with capd.harnesses.attach(s.as_agent(), "shell") as kit:
        await kit.call("bash", {"command": "cd b; mine=5"})
        checkpoint = await s.checkpoint()
        assert any("terminals" in line for line in checkpoint.holds)
        assert any("sleep 4321" in line for line in checkpoint.lacks)
        await out(terminal, "cd /; plain=9")
        await kit.call("bash", {"command": "cd /; mine=6"})
        await s.restore(checkpoint)
        assert await out(terminal, "echo $PWD $plain $shown $(f)") == "/workspace/a 1 2 3\n"
        assert (await kit.call("bash", {"command": "echo $PWD $mine"})).text == "/workspace/b 5\n"
    assert "sleep" not in [process.name() for process in descendants(daemon.pid)]
    async with s.fork() as child, capd.harnesses.attach(child.as_agent(), "shell") as kit:
        assert (await kit.call("bash", {"command": "echo $PWD $mine"})).text == "/workspace/b 5\n"


async def test_a_kit_outlives_a_restore_to_before_its_terminal(s):
    await s.start("count")
    checkpoint = await s.checkpoint()
    async with capd.harnesses.attach(s.as_agent(), "shell") as kit:
        for _ in range(2):
            assert (await kit.call("bash", {"command": "pwd; cd b"})).text == "/workspace\n"
            assert (await s.info()).steps == 1
            await s.restore(checkpoint)


async def test_a_terminal_is_saved_whole_while_its_next_command_waits(s):
    terminal = await s.shell.terminal()
    await out(terminal, "declare v{1..3000}=1; zz=last")  # which bash takes a while to write down
    running = asyncio.create_task(terminal.run("sleep 60"))
    await s.restore(await s.checkpoint())
    await asyncio.gather(running, return_exceptions=True)
    assert await out(terminal, "echo $zz") == "last\n"


async def test_a_busy_writer_is_caught_between_writes_and_goes_on(s):
    script = "for ((n = 0; ; n++)); do echo $n > t; mv t first; echo $n > t; mv t last; done"
    writer = await s.shell.spawn(script)
    await out(s.shell, "until [ -e last ]; do sleep 0.01; done")
    for _ in range(5):
        async with s.fork() as child:
            first, last = map(int, (await out(child.shell, "cat first last")).split())
            assert first - last in (0, 1)
    await out(s.shell, f"until [ $(cat last) -gt {first} ]; do sleep 0.01; done")
    await writer.kill()


async def test_calls_that_come_during_a_copy_wait_for_its_end(s):
    await out(s.shell, "mkdir here there; cd here; seq 600 | xargs touch")

    async def shuffle():
        while True:
            await s.shell.run("mv here/* there || mv there/* here")

    shuffling = asyncio.create_task(shuffle())
    try:
        for _ in range(6):
            async with s.fork() as child:
                assert await out(child.shell, "find here there -type f | wc -l") == "600\n"
    finally:
        shuffling.cancel()


async def test_a_grade_on_a_fork_leaves_the_parent_playing(s):
    await s.start("count")
    agent, rewards = s.as_agent(), []
    for _ in range(3):
        await out(agent.shell, "echo >> log")
        async with s.fork() as child:
            assert child.agent_token != s.agent_token
            assert (await child.info()).steps == len(rewards) + 1
            rewards.append((await child.grade()).reward)
    assert rewards == [1, 2, 3]
    assert (await s.grade()).reward == 3


async def test_a_restore_gives_the_agent_back_its_steps_and_rights(s):
    fresh = await s.checkpoint()
    await s.start("count")
    await out(s.as_agent().shell, "echo >> log")
    checkpoint = await s.checkpoint()
    for _ in range(2):
        for _ in range(3):
            await out(s.as_agent().shell, "echo >> log")
        with pytest.raises(capd.OutOfSteps):
            await s.as_agent().shell.run("true")
        assert (await s.grade()).reward == 4
        await s.restore(checkpoint)
    await s.restore(fresh.id)
    await s.start("peek")
    assert (await s.grade()).reward == 1


async def test_a_forks_agent_has_only_the_time_that_was_left(s):
    await s.start("hurry")
    async with s.fork() as child:
        with pytest.raises(capd.OutOfTime):
            await child.as_agent().shell.run("sleep 30")


async def test_a_restore_ends_running_calls_by_name(s):
    checkpoint = await s.checkpoint()
    running = asyncio.create_task(s.shell.run("touch begun; sleep 60"))
    await out(s.shell, "until [ -e begun ]; do sleep 0.01; done")
    await s.restore(checkpoint)
    with pytest.raises(capd.WrongState, match="checkpoint"):
        await running
    assert await files_of(s) == SEED


async def test_a_restore_that_is_given_up_takes_nothing_from_the_next(s):
    await s.files.write("f", "kept\n")
    checkpoint = await s.checkpoint()
    for seconds in (0.002, 0.01, 0.05):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(s.restore(checkpoint), seconds)
        await s.restore(checkpoint)
        assert await out(s.shell, "cat f") == "kept\n"


async def test_checkpoints_count_against_the_disk_and_belong_to_their_session(daemon, s):
    await out(s.shell, "head -c 4M /dev/urandom > big")
    first, _ = await s.checkpoint(), await s.checkpoint()
    with pytest.raises(capd.LimitExceeded, match="disk_bytes"):
        await s.checkpoint()
    await first.drop()
    last = await s.checkpoint()
    with pytest.raises(capd.NotFound, match="dropped"):
        await s.restore(first)
    async with daemon.session() as other:
        with pytest.raises(capd.NotFound, match="belongs"):
            await other.restore(last)
        with pytest.raises(capd.NotFound):
            await other.fork(last)
    with pytest.raises(capd.InvalidArgument):
        await s.restore(None)
    assert len(await daemon.sessions()) == 1


async def test_checkpoints_end_with_their_session(daemon):
    def disks():
        process = f"/proc/{daemon.pid}/fd"
        links = (os.path.realpath(f"{process}/{fd}") for fd in os.listdir(process))
        return sum(link.endswith("/files") for link in links)

    async with daemon.session() as s:
        await s.files.write("x", "x")
        await s.checkpoint()
        async with s.fork():
            assert disks() == 1
    assert disks() == 0
