"""Podman with a store of its own, and a Debian tree made here, so that no registry is needed."""

import os
import shlex
import ssl
import subprocess

AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
# Kept between runs, for its layers. Not under /var, where its mounts would disturb other tests.
STORE = "/srv/capd-test-images"
PODMAN = [
    *AS_ROOT,
    "podman",
    f"--root={STORE}",
    "--runroot=/run/capd-test-images",
    "--runtime=runc",
    "--cgroup-manager=cgroupfs",
    "--events-backend=file",
]
BASE = "localhost/capd-test-base:bookworm"
NETWORK = "--network=slirp4netns"  # needs no bridge and no change to the host's firewall

_BUNDLE = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
_BUILD = ["--network=host", f"--secret=id=ca,src={_BUNDLE}", f"--build-arg=BASE={BASE}"]
VARIABLES = {
    "CAPD_ENGINE": shlex.join(PODMAN),
    "CAPD_BUILD_FLAGS": shlex.join(_BUILD),
    "CAPD_CONTAINER_FLAGS": NETWORK,
}


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def podman(*arguments, **options):
    return output_of(*PODMAN, *arguments, **options)


def containers():
    return podman("ps", "--all", "--format={{.Names}}").split()


def import_debian(work):
    podman("image", "prune", "--force", "--filter=until=168h")
    if subprocess.run([*PODMAN, "image", "exists", BASE]).returncode == 0:
        return
    tree, tar = work / "tree", work / "tree.tar"
    try:
        output_of(*AS_ROOT, "debootstrap", "--variant=minbase", "bookworm", tree)
        # What Debian's slim image also leaves out.
        spare = ["var/cache/apt/*", "var/lib/apt/lists/*"]
        spare += [f"usr/share/{name}/*/*" for name in ("doc", "locale", "man")]
        left_out = [f"--exclude=./{pattern}" for pattern in spare]
        output_of(*AS_ROOT, "tar", "-C", tree, *left_out, "-cf", tar, ".")
        podman("import", tar, BASE)
    finally:
        output_of(*AS_ROOT, "rm", "-rf", "--one-file-system", tree, tar)
