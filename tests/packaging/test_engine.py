"""What goes wrong before a container starts. Docker's client is real, and its sockets are ours."""

import http.server
import json
import os
import shlex
import socket
import socketserver
import threading

import pytest

import capd
from tests.support import ROOT, run_cli


class EmptyEngine(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.path.endswith(("/_ping", "/version"))
        body = {"Version": "27.0", "ApiVersion": "1.46"} if known else {"message": "No such image"}
        self.send_response(200 if known else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Api-Version", "1.46")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(json.dumps(body).encode())

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def socket_path(tmp_path_factory, monkeypatch):
    """Where Docker's client looks for its engine. PATH holds no engine until a test adds one."""
    folder = tmp_path_factory.mktemp("engine")
    for name in ("CAPD_ENGINE", "CAPD_CONTAINER_FLAGS", "CAPD_BUILD_FLAGS", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    return folder / "docker.sock"


@pytest.fixture
def only_docker(docker, tmp_path, monkeypatch):
    (tmp_path / "docker").symlink_to(docker)
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def empty_engine(socket_path):
    with socketserver.ThreadingUnixStreamServer(str(socket_path), EmptyEngine) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield
        server.shutdown()


def test_a_missing_engine_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = run_cli("eval", "image:mine", "--agent", "null", cwd=tmp_path)
    assert result.returncode == 2
    assert "apt install podman" in result.stderr


@pytest.mark.parametrize("left_its_socket", [False, True])
async def test_a_stopped_engine_says_how_to_start_it(only_docker, socket_path, left_its_socket):
    if left_its_socket:
        with socket.socket(socket.AF_UNIX) as gone:
            gone.bind(str(socket_path))
    with pytest.raises(capd.Unavailable, match="systemctl start docker"):
        await capd.launch("image:mine")


async def test_a_denied_socket_names_the_group(docker, empty_engine, socket_path, monkeypatch):
    socket_path.chmod(0)
    bound_by_modes = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)
    monkeypatch.setenv("CAPD_ENGINE", shlex.join([*bound_by_modes, docker]))
    with pytest.raises(capd.PermissionDenied, match="usermod -aG docker"):
        await capd.launch("image:mine")


async def test_a_missing_image_says_how_to_get_it(only_docker, empty_engine):
    with pytest.raises(capd.NotFound, match=r"capd build DIR --tag mine.*docker pull mine"):
        await capd.launch("image:mine")


@pytest.mark.parametrize("name", ["", "--help", "two words", "line\nbreak"])
async def test_a_wrong_name_never_reaches_the_engine(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(capd.InvalidArgument, match="not an image's name"):
        await capd.launch(f"image:{name}")


@pytest.mark.parametrize(
    ("variable", "value", "hint"),
    [
        ("CAPD_ENGINE", "no-such-engine --flag", "'no-such-engine', which is not installed"),
        ("CAPD_ENGINE", "podman 'open", "CAPD_ENGINE cannot be split"),
        ("CAPD_CONTAINER_FLAGS", "'open", "CAPD_CONTAINER_FLAGS cannot be split"),
    ],
)
async def test_a_wrong_setting_is_named(variable, value, hint, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(capd.Error, match=hint):
        await capd.launch("image:mine")


async def test_a_container_is_not_published_beyond_loopback(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(capd.InvalidArgument, match=r"127\.0\.0\.1 only"):
        await capd.launch("image:mine", listen="0.0.0.0:0")


def test_build_says_what_a_folder_lacks(tmp_path):
    result = run_cli("build", tmp_path)
    assert result.returncode == 2
    assert "FROM capd:shell\n  COPY . /env" in result.stderr


def test_build_names_the_nearest_base(only_docker, empty_engine, tmp_path):
    (tmp_path / "Dockerfile").write_bytes(b"\xef\xbb\xbffrom capd:shel\r\nCOPY . /env\r\n")
    result = run_cli("build", tmp_path)
    assert result.returncode == 2
    assert "Did you mean 'capd:shell'?" in result.stderr


def test_the_profile_allows_by_name_and_leaves_out_what_reaches_the_kernel_at_large():
    profile = json.loads((ROOT / "docker/seccomp.json").read_text())
    assert profile["defaultAction"] == "SCMP_ACT_ERRNO"
    allowed = {name for rule in profile["syscalls"] for name in rule["names"]}
    assert {"unshare", "pivot_root", "mount_setattr", "landlock_restrict_self"} <= allowed
    assert not allowed & {"bpf", "keyctl", "io_uring_setup", "open_by_handle_at", "userfaultfd"}
