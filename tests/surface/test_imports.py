"""What a user pays for an import."""

import subprocess
import sys


def output_of(program):
    command = [sys.executable, "-c", f"import sys, capd\n{program}"]
    return set(subprocess.check_output(command, text=True).split())


def test_a_daemon_is_launched_before_grpc_loads():
    loaded = output_of("capd.launch, capd.sync.launch, print(*sys.modules)")
    assert "capd.client.launching" in loaded
    assert not loaded & {"grpc", "google.protobuf"}


def test_completion_offers_names_that_have_not_loaded():
    offered = output_of("print(*dir(capd), *dir(capd.capabilities), *dir(capd.harnesses))")
    assert {"launch", "Shell", "attach"} <= offered
