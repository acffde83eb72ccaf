"""How a process ended, in words."""

import signal


def describe_exit(code: int) -> str:
    """How a process ended, from a `subprocess` return code: "was killed by SIGKILL"."""
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


def describe_shell_exit(code: int) -> str:
    """The same from a shell's status, which is 128 plus the signal if one killed it."""
    return describe_exit(128 - code if 128 < code < 128 + signal.NSIG else code)
