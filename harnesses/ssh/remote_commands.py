"""Commands on an SSH host, with the timeouts, bounds and state that a session's shell gives."""

import asyncio
import secrets
import shlex

from capd.capabilities.shell.commands import TIMED_OUT
from capd.capabilities.shell.wire import as_operand, command_text
from capd.core.limits import MIB
from capd.harnesses.ssh.library import SSH_FAILED, asyncssh
from capd.protos import shell_pb2 as pb

_KEPT_BYTES = MIB // 2  # of a stream's head, and of its tail

# In braces, so that bash has read it all before any of it runs. A server holds a channel open while
# a background child has its pipes, so the end of the command is marked in both streams.
_RUN = """{{
exec 200>&2 2>/dev/null
set -m
(
  exec 2>&200 200>&- </dev/null
  export PAGER=cat GIT_PAGER=cat GIT_EDITOR=true GIT_TERMINAL_PROMPT=0
  cd -- {folder} || exit
  {prelude}
  eval -- {command}
) &
job=$!
trap 'late=1; kill -KILL -- -$job' USR1 HUP
(sleep {timeout}; kill -USR1 $$) >/dev/null 200>&- &
wait $job; status=$?
kill -KILL -- -$!
printf {mark}%03d%d $status ${{late:-0}}; printf {mark}0000 >&200
exit $status
}}
"""
_KEEP_STATE = """
  [ ! -f {file} ] || {{ unset -v $(compgen -e); source {file}; }} 2>/dev/null
  __capd_save() {{
    for __capd_name in $(compgen -v); do
      case $__capd_name in
        BASH*|*UID|PPID|SHELLOPTS|FUNCNAME|GROUPS|DIRSTACK|PIPESTATUS|*RANDOM|EPOCH*|_|__capd*) ;;
        *) declare -p "$__capd_name" ;;
      esac
    done
    declare -f; printf 'cd -- %q\\n' "$PWD"; echo "$__capd_umask"
  }}
  trap '{{ set +eux; __capd_umask=$(umask -p); umask 077; __capd_save >|{file}; }} 2>/dev/null' EXIT
"""


async def run(
    ssh: asyncssh.SSHClientConnection, folder: str, request: pb.RunRequest
) -> tuple[pb.RunResult, bool]:
    """The result, and whether the command was seen to end. A terminal's id is its state's file."""
    command, mark = request.command, secrets.token_hex(16)
    prelude = [_KEEP_STATE.format(file=request.terminal)] if request.terminal else []
    prelude += [f"export {shlex.quote(f'{name}={value}')}" for name, value in command.env.items()]
    if command.cwd:
        prelude.append(f"cd -- {shlex.quote(as_operand(command.cwd))} || exit")
    script = _RUN.format(
        folder=shlex.quote(folder),
        prelude="\n".join(prelude),
        command=shlex.quote(command_text(command)),
        timeout=f"{request.timeout:.3f}",
        mark=mark,
    )
    process = await ssh.create_process("bash", encoding=None)
    try:
        process.stdin.write(script.encode())
        process.stdin.write_eof()
        (stdout, ending, cut), (stderr, _, also_cut) = await asyncio.gather(
            _read_to(mark.encode(), process.stdout), _read_to(mark.encode(), process.stderr)
        )
        if not ending:
            await process.wait_closed()
    finally:
        process.close()
    result = pb.RunResult(stdout=stdout, stderr=stderr, truncated=cut or also_cut)
    if ending:
        result.timed_out = ending.endswith(b"1")
        result.exit_code = TIMED_OUT if result.timed_out else int(ending[:3])
    else:
        code = SSH_FAILED if process.returncode is None else process.returncode
        result.exit_code = 128 - code if code < 0 else code
    return result, bool(ending)


async def _read_to(mark: bytes, stream: asyncssh.SSHReader[bytes]) -> tuple[bytes, bytes, bool]:
    """What came before the mark, the four digits after it, and whether the middle was cut."""
    kept, cut, ending = bytearray(), False, b""
    while more := await stream.read(1 << 16):
        kept += more
        at = kept.find(mark, max(0, len(kept) - len(more) - len(mark) - 4))
        if 0 <= at <= len(kept) - len(mark) - 4:
            ending = bytes(kept[at + len(mark) :][:4])
            del kept[at:]
            break
        if len(kept) > 3 * _KEPT_BYTES:
            cut = True
            del kept[_KEPT_BYTES:-_KEPT_BYTES]
    if cut:
        kept[_KEPT_BYTES:_KEPT_BYTES] = b"\n[... cut ...]\n"
    return bytes(kept), ending if ending.isdigit() else b"", cut
