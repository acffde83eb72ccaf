"""What the daemon says to a terminal's bash.

Bash is interactive, though it has no tty, because only then can a running command be abandoned
with all state kept. It reads short lines from a socket and answers on it. A command comes in a
file and is sourced, which silences the chatter of an interactive shell, and goes through `eval`,
so that no mistake in it can swallow the lines that follow. Backslashes keep aliases out.

Between commands bash holds only the read ends of the output pipes. It opens them for writing
anew for each command, which undoes any `exec >file`, and lets the daemon tell from an end of
file that no background child still holds them.
"""

import re

from capd.capabilities.shell import wire
from capd.core import errors
from capd.protos import shell_pb2 as pb

# Far from the descriptors that scripts pick for themselves.
_STDOUT, _STDERR, _SCRIPT, _STDIN, _STATE, _REPLY = range(231, 237)
_FD = "/proc/self/fd"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Makes SIGURG abandon a command, and do nothing between commands. Unlike SIGINT, that signal is
# harmless to the background children that share bash's process group.
_ARM = (
    rf"\builtin trap '{{ [[ ${{BASH_SOURCE[*]-}} != *{_FD}/{_SCRIPT}* ]] || "
    r"{ \builtin trap - INT; \builtin kill -INT $$; }; } 2>/dev/null' URG"
)

# Bash starts with these descriptors from 3 on: stdout, stderr, script, stdin, state.
START = rf"""
exec {_STDOUT}<{_FD}/3 {_STDERR}<{_FD}/4 {_SCRIPT}<&5 {_STDIN}<&6 {_STATE}<&7 {_REPLY}>&0 \
  3<&- 4<&- 5<&- 6<&- 7<&- || exit
set +o history +H; unset HISTFILE MAILCHECK PS1 PS2; __capd_workspace=$PWD
__capd_return() {{ \builtin return "$1"; }}
__capd_save() {{
  \builtin printf '\\builtin unset -v $(\\builtin compgen -e)\n'
  \builtin shopt -p; \builtin declare -f
  \builtin printf '\\builtin cd -- %q\n' "${{PWD-}}"
  \builtin declare -p; \builtin umask -p; \builtin alias -p; \builtin set +o
}} >|{_FD}/{_STATE}
\builtin source {_FD}/{_STATE}
\builtin set +o errexit +o onecmd
\builtin trap '{{ __capd_save || \builtin :; }} 2>/dev/null' EXIT
""".encode()

RUN = f"\\builtin source {_FD}/{_SCRIPT}\n".encode()
# After the reply, so that nobody waits for it. It is for a bash that ends with no EXIT trap.
# A restricted bash (`set -r`) could run no further command, so it makes way for a new one.
SAVE = b"[[ $- != *r* ]] || \\builtin exit; __capd_save || \\builtin :\n"


def first_state(cwd: str | None) -> bytes:
    return _change_folder(cwd).encode() if cwd else b""


def reply(token: str) -> bytes:
    """Answers with `token` and the latest status, and comes back from a command's own `cwd`."""
    return (
        rf'\builtin echo "{token} $?" >&{_REPLY}; '
        r'[[ ! -v __capd_pwd ]] || { \builtin cd -- "$__capd_pwd"; \builtin unset __capd_pwd; }'
        "\n"
    ).encode()


def take_pipes(pid: int) -> bytes:
    """Swaps the output pipes for descriptors 3 and 4 of another process."""
    return f"\\command exec {_STDOUT}</proc/{pid}/fd/3 {_STDERR}</proc/{pid}/fd/4\n".encode()


def command(command: pb.Command, cwd: str, has_stdin: bool, last_status: int) -> bytes:
    for name in command.env:
        if not _NAME.fullmatch(name):
            raise errors.InvalidArgument(f"bash cannot set a variable named {name!r:.80}.")
    text = command.script or " ".join(map(_quote, command.argv))
    variables = "".join(f"{name}={_quote(value)} " for name, value in command.env.items())
    stdin = f"{_FD}/{_STDIN}" if has_stdin else "/dev/null"
    outputs = f">|{_FD}/{_STDOUT} 2>|{_FD}/{_STDERR}"
    hidden = " ".join(f"{fd}<&-" for fd in (_STDOUT, _STDERR, _SCRIPT, _STDIN, _REPLY))
    lines = [
        _ARM,
        rf"__capd_pwd=$PWD; {_change_folder(cwd)} || \builtin return" if cwd else ":",
        rf"__capd_return {last_status} && \builtin :",
        rf"{variables}\eval -- {_quote(text)} <{stdin} {outputs} {hidden}",
    ]
    return "; ".join(lines).encode()


def _change_folder(path: str) -> str:
    operand = wire.as_operand(path)
    start = "" if operand.startswith("/") else '"$__capd_workspace"/'
    return rf"\builtin cd -- {start}{_quote(operand)}"


def _quote(text: str) -> str:
    """Always in quotes, so that no word is taken for a keyword, an alias or an assignment."""
    return "'" + text.replace("'", "'\\''") + "'"
