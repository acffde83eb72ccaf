"""The files and options with which stock OpenSSH programs log in to a session."""

import shutil
import tempfile
import weakref
from pathlib import Path

from capd.protos.daemon_pb2 import EndpointInfo


class SshLogin:
    """Its private folder goes at `remove`, or else when this process exits."""

    def __init__(self, info: EndpointInfo, alias: str, host: str, port: int) -> None:
        folder = Path(tempfile.mkdtemp(prefix="capd-ssh-"))
        self.remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.key_file, self.known_hosts_file = folder / "key", folder / "known_hosts"
        self.key_file.touch(0o600)
        self.key_file.write_text(info.ssh_key)
        self.known_hosts_file.write_text(f"{alias} {info.ssh_host_key}\n")
        self.alias = alias
        self._host = host
        self._options = {
            "Port": str(port),
            "IdentityFile": _quoted(self.key_file),
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": _quoted(self.known_hosts_file),
            "HostKeyAlias": alias,
            "StrictHostKeyChecking": "yes",
            "UpdateHostKeys": "no",
            "BatchMode": "yes",
            "LogLevel": "ERROR",
        }

    @property
    def command(self) -> list[str]:
        """Its options are those that scp and sftp take too, and its last word is the host."""
        options = (word for pair in self._options.items() for word in ("-o", "=".join(pair)))
        return ["ssh", "-F", "/dev/null", *options, f"root@{self._host}"]

    @property
    def config(self) -> str:
        options = {"HostName": self._host, "User": "root", **self._options}
        return f"Host {self.alias}\n" + "".join(f"  {k} {v}\n" for k, v in options.items())


def _quoted(path: Path) -> str:
    text = str(path).replace("%", "%%")
    return f'"{text}"' if " " in text else text
