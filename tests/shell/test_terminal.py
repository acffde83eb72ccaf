import asyncio

import pytest

import capd

STATE = "cd /tmp; plain='a b'; export shared=c; list=(d e); f() { echo f; }; alias g='echo g'"
SHOW = 'echo "$PWD $plain $(printenv shared) ${list[1]} $(f) ${GREETING-gone}"; g'
SHOWN = "/tmp a b c e f gone\ng\n"


@pytest.fixture
async def terminal(s):
    async with s.shell.terminal() as opened:
        await opened.run(f"{STATE}; unset GREETING")
        yield opened


async def assert_state_is_kept(terminal):
    result = await terminal.run(SHOW)
    assert (result.stdout, result.stderr, result.exit_code) == (SHOWN, "", 0)
    assert not result.restarted


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [
        ("", 0),
        ("# only a comment", 0),
        ("echo 'unclosed", 2),
        ("if true; then", 2),
        ("echo )", 2),
        ("cat <<END\nnever ended", 0),
        ("echo \\", 0),
        ("cat; read line", 1),
        ("break; continue", 0),
        ("return 4", 4),
        ("echo $((1 / 0))", 1),
        ("set -u; echo $missing", 1),
        ("exec >/dev/null 2>&1", 0),
        ("exec <&- >&- 2>&-", 0),
        ("exec 3>/dev/null 9>lock 200>lock", 0),
        ("set -o noclobber -o pipefail -o posix; IFS=x", 0),
        ("PS1='$ '; PROMPT_COMMAND='echo prompt'", 0),
        ("trap 'echo failed' ERR; false", 1),
        ("alias source=false echo='builtin echo' eval=false", 0),
        ("kill 0", 0),
    ],
)
async def test_bash_outlives_an_awkward_command(terminal, command, exit_code):
    result = await terminal.run(command, timeout=10)
    assert (result.exit_code, result.restarted) == (exit_code, False)
    await assert_state_is_kept(terminal)


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [
        ("exit 7", 7),
        ("set -e; false", 1),
        ("exec true", 0),
        ("trap - EXIT; exit 2", 2),
        ("kill -9 $$", 137),
    ],
)
async def test_a_new_bash_takes_over_from_one_that_ended(terminal, command, exit_code):
    result = await terminal.run(command, timeout=10)
    assert (result.exit_code, result.stderr, result.restarted) == (exit_code, "", True)
    await assert_state_is_kept(terminal)
    assert not (await terminal.run("false")).restarted


async def test_what_a_command_did_before_its_exit_is_kept(terminal):
    await terminal.run("cd /usr; late=1; exit")
    assert (await terminal.run("echo $PWD $late")).stdout == "/usr 1\n"


@pytest.mark.parametrize(
    "stuck",
    [
        "sleep 70",
        "while :; do :; done",
        "while :; do sleep 70; done",
        "spin() { while :; do :; done; }; trap '' INT; spin",
        "x=$(sleep 70 | cat)",
        "sleep 70 & wait",
        "read < <(sleep 70)",
    ],
)
async def test_a_timeout_keeps_all_state(terminal, stuck):
    for turn in range(2):
        result = await terminal.run(f"turn={turn}; echo begun\n{stuck}\necho after", timeout=0.3)
        assert (result.stdout, result.timed_out, result.restarted) == ("begun\n", True, False)
        assert (await terminal.run("echo $turn")).stdout == f"{turn}\n"
    await assert_state_is_kept(terminal)


@pytest.mark.parametrize("stuck", ["sleep 70", "exec sleep 70", "kill -STOP $$"])
async def test_a_timeout_spares_earlier_background_children(terminal, running, stuck):
    await terminal.run("sleep 72 &")
    result = await terminal.run(stuck, timeout=0.3)
    assert (result.timed_out, result.restarted) == (True, stuck != "sleep 70")
    assert (await running("sleep 72"), await running("sleep 70")) == (1, 0)
    await assert_state_is_kept(terminal)


async def test_background_output_stays_out_of_later_results(terminal):
    for _ in range(3):
        await terminal.run("while sleep 0.01; do echo tick; echo tock >&2; done &")
        result = await terminal.run("sleep 0.1; echo mine")
        assert (result.stdout, result.stderr) == ("mine\n", "")


async def test_jobs_and_the_last_status_carry_over(terminal):
    assert (await terminal.run("(sleep 0.1; exit 5) &")).stderr == ""
    assert (await terminal.run("wait $!")).exit_code == 5
    assert (await terminal.run("echo $?")).stdout == "5\n"


async def test_tracing_shows_only_the_users_commands(terminal):
    await terminal.run("set -x")
    result = await terminal.run("echo hi")
    assert (result.stdout, result.stderr.lstrip("+")) == ("hi\n", " echo hi\n")


async def test_a_bash_killed_between_commands_is_reported(s, terminal, until):
    pid = (await terminal.run("echo $$")).stdout.strip()
    await until(f"! kill -9 {pid}")
    result = await terminal.run("echo $plain")
    assert (result.stdout, result.restarted) == ("a b\n", True)


async def test_a_terminal_outlives_the_process_limit(serve):
    daemon = await serve("""
        import capd
        from capd.capabilities import Shell
        env = capd.Environment("tight", [Shell()], limits=capd.Limits(processes=20))
    """)
    async with daemon.session() as s, s.shell.terminal() as terminal:
        await terminal.run("x=1")
        result = await terminal.run("for n in {1..40}; do sleep 70 & done", timeout=1)
        assert result.timed_out
        assert "fork" in result.stderr
        assert (await terminal.run("/bin/echo $x")).stdout == "1\n"


async def test_commands_take_turns(terminal):
    results = await asyncio.gather(*(terminal.run(f"echo {n}; sleep 0.01") for n in range(8)))
    assert [result.stdout for result in results] == [f"{n}\n" for n in range(8)]


async def test_closing_ends_the_running_command_but_no_background_child(terminal, running, until):
    await terminal.run("sleep 72 &")
    busy = asyncio.create_task(terminal.run("touch /workspace/begun; sleep 70"))
    await until("[ -e begun ]")
    await terminal.close()
    with pytest.raises(capd.NotFound, match="closed"):
        await busy
    assert (await running("sleep 72"), await running("sleep 70")) == (1, 0)
    with pytest.raises(capd.NotFound):
        await terminal.run("true")


async def test_a_terminal_starts_where_it_is_told(s):
    terminal = await s.shell.terminal(cwd="/usr", env={"A": "b"})
    assert (await terminal.run("echo $PWD $A $GREETING")).stdout == "/usr b hello\n"
    with pytest.raises(capd.FileNotFound):
        await s.shell.terminal(cwd="nowhere")


async def test_an_agent_cannot_use_or_use_up_the_controllers_terminals(s, terminal):
    agent = s.as_agent().shell
    borrowed = await agent.terminal()
    borrowed._terminal = terminal.id
    with pytest.raises(capd.NotFound):
        await borrowed.run("true")
    await borrowed.close()
    for _ in range(63):
        await agent.terminal()
    with pytest.raises(capd.LimitExceeded, match="64"):
        await agent.terminal()
    await s.shell.terminal()
    await assert_state_is_kept(terminal)
