"""A seccomp filter for what namespaces leave open. The fork server's descendants all inherit it.

It refuses what no namespace divides (keyrings, the kernel's log, tracing), what crosses a network
namespace (vsock, and io_uring, which can make sockets unseen), and the ways to stall a supervisor
or to shed a job's tag.
"""

import contextlib
import ctypes
import errno
import struct
from collections.abc import Iterator
from typing import NamedTuple

from capd.daemon.sandbox.inside import linux


class _Abi(NamedTuple):
    audit_arch: int
    absent: tuple[int, ...]
    """add_key, request_key, keyctl, bpf, perf_event_open, userfaultfd, syslog."""
    socket: int
    fcntl: tuple[int, ...]
    setrlimit: int
    prlimit: int
    setgroups: tuple[int, ...]
    socketcall: int | None = None


_ABIS = {
    "x86_64": (
        _Abi(0xC000003E, (248, 249, 250, 321, 298, 323, 103), 41, (72,), 160, 302, (116,)),
        _Abi(
            0x40000003, (286, 287, 288, 357, 336, 374, 103), 359, (55, 221), 75, 340, (81, 206), 102
        ),
    ),
    "aarch64": (
        _Abi(0xC00000B7, (217, 218, 219, 280, 241, 282, 116), 198, (25,), 164, 261, (159,)),
    ),
}
_MAKING = {"x86_64": (240, (56, 272)), "aarch64": (180, (220, 97))}  # mq_open; clone and unshare
# sendto, sendmsg and sendmmsg, and which argument holds the flags of each
_SENDING = {"x86_64": {44: 3, 46: 2, 307: 3}, "aarch64": {206: 3, 211: 2, 269: 3}}
_MSG_FASTOPEN = 0x20000000
_IO_URING_SETUP, _CLONE3 = 425, 435
_FIRST_X32_CALL = 0x40000000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK, _AF_VSOCK = 1, 2, 10, 16, 40
_F_SETLEASE = 1024
_SYS_SOCKET = 1

_NUMBER, _ARCH = 0, 4  # offsets in seccomp_data
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32

_Program = list[tuple[int, int, int, int]]


def install(key: int) -> None:
    """Only a caller that knows `key` can change RLIMIT_LOCKS from now on."""
    program: _Program = []
    for abi in _ABIS[linux.MACHINE]:
        program += _when({_ARCH: abi.audit_arch}, _rules(abi, key))
    program += _fail(errno.ENOSYS)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    with _assembled(program) as code:
        linux.prctl(linux.PR_SET_SECCOMP, 2, code)


def install_for_host_network() -> int:
    """A further filter, for a sandbox with no namespaces. Each request for an IP socket waits for
    an answer on the descriptor that this returns."""
    abi, (mq_open, cloning) = _ABIS[linux.MACHINE][0], _MAKING[linux.MACHINE]
    allow: _Program = [(_RETURN, 0, 0, _ALLOW)]
    sockets = _when({_low(0): _AF_UNIX}, allow) + _when({_low(0): _AF_NETLINK, _low(2): 0}, allow)
    for family in (_AF_INET, _AF_INET6):
        sockets += _when({_low(0): family}, [(_RETURN, 0, 0, _ASK)])
    rules = _when({_NUMBER: abi.socket}, sockets + _fail(errno.EAFNOSUPPORT))
    for number in (mq_open, _CLONE3):  # a queue would outlive the session; clone3 hides its flags
        rules += _when({_NUMBER: number}, _fail(errno.ENOSYS))
    for number in cloning:
        rules += _refuse_flag(number, 0, linux.NEW_USER, errno.EPERM)
    for number, index in _SENDING[linux.MACHINE].items():  # it would connect past Landlock
        rules += _refuse_flag(number, index, _MSG_FASTOPEN, errno.EOPNOTSUPP)
    with _assembled(_when({_ARCH: abi.audit_arch}, rules + allow) + _fail(errno.ENOSYS)) as code:
        with contextlib.suppress(OSError):  # since Linux 5.19, a signal need not break the wait
            return linux.call("seccomp", 1, _NEW_LISTENER | _WAIT_KILLABLE, code)
        return linux.call("seccomp", 1, _NEW_LISTENER, code, about="filtering sockets")


@contextlib.contextmanager
def _assembled(program: _Program) -> Iterator[bytes]:
    """A `sock_fprog`. It points at memory that lasts as long as the block."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    yield struct.pack("HP", len(program), ctypes.addressof(code))


def _rules(abi: _Abi, key: int) -> _Program:
    allow: _Program = [(_RETURN, 0, 0, _ALLOW)]
    refuse = _fail(errno.EPERM)
    rules: _Program = [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL)]
    rules += _fail(errno.ENOSYS)
    for number in (*abi.absent, _IO_URING_SETUP):
        rules += _when({_NUMBER: number}, _fail(errno.ENOSYS))
    rules += _when({_NUMBER: abi.socket, _low(0): _AF_VSOCK}, _fail(errno.EAFNOSUPPORT))
    if abi.socketcall is not None:  # its arguments are in memory, where a filter cannot look
        rules += _when({_NUMBER: abi.socketcall, _low(0): _SYS_SOCKET}, _fail(errno.ENOSYS))
    for number in abi.fcntl:  # a lease on a program would hold up whoever starts it
        rules += _when({_NUMBER: number, _low(1): _F_SETLEASE}, _fail(errno.EINVAL))
    for number in abi.setgroups:  # passed over, not refused: as root, xterm gives up if it fails
        rules += _when({_NUMBER: number}, _fail(0))
    rules += _when({_NUMBER: abi.setrlimit, _low(0): linux.RLIMIT_LOCKS}, refuse)
    limits = _when(_argument(2, 0), allow) + _when(_argument(4, key), allow)
    limits += _when({_low(0): 1}, refuse) + _when({_low(1): linux.RLIMIT_LOCKS}, refuse)
    return rules + _when({_NUMBER: abi.prlimit}, limits) + allow


def _when(words: dict[int, int], then: _Program) -> _Program:
    """Runs `then` if the word at each offset has the given value."""
    for offset, value in reversed(words.items()):
        then = [(_LOAD, 0, 0, offset), (_IF_EQUAL, 0, len(then), value), *then]
    return then


def _refuse_flag(call: int, argument: int, flag: int, error: int) -> _Program:
    test = [(_LOAD, 0, 0, _low(argument)), (_IF_ANY_BIT, 0, 1, flag)]
    return _when({_NUMBER: call}, test + _fail(error))


def _fail(number: int) -> _Program:
    return [(_RETURN, 0, 0, _FAIL | number)]


def _low(index: int) -> int:
    return 16 + 8 * index


def _argument(index: int, value: int) -> dict[int, int]:
    return {_low(index): value & 0xFFFFFFFF, _low(index) + 4: value >> 32}
