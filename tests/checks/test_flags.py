"""What holds for the flags of every command."""

import re

import pytest

from capd.cli import main

REACHING = ["eval", "check", "ladder", "replay", "export", "train", "view", "openenv"]
REACHING += ["ps", "ssh", "mcp", "task list", "task start", "task grade"]


def said(capsys, status, *argv):
    with pytest.raises(SystemExit) as ending:
        main(argv)
    assert ending.value.code == status
    return "".join(capsys.readouterr())


@pytest.mark.parametrize("command", REACHING)
def test_a_command_that_takes_a_url_takes_a_token_file(command, capsys):
    assert "--token-file FILE" in said(capsys, 0, *command.split(), "--help")


@pytest.mark.parametrize(
    ("argv", "error"),
    [
        ("eval env.py --agent null --seed 3", "capd eval: .* Did you mean '--seeds'"),
        ("policy serve a.py:b --copy=2", "capd policy serve: .* Did you mean '--copies'"),
        ("doctor now", "capd doctor: error: unrecognized arguments: now"),
    ],
)
def test_an_abbreviation_or_a_slip_is_refused_by_its_own_command(argv, error, capsys):
    assert re.search(error, said(capsys, 2, *argv.split()))
