import signal


def describe_exit(code: int) -> str:
    """How a process ended, from a `subprocess` return code: "was killed by SIGKILL"."""
    if code >= 0:
        return f"exited with status {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
