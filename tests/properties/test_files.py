"""Task files, episodes.jsonl and calibrations."""

import json
from types import SimpleNamespace

from hypothesis import example
from hypothesis import strategies as st

from capd.capabilities.robot.feetech import calibration
from capd.capabilities.robot.so101 import JOINTS
from capd.client.records import TaskRow
from capd.evals import disk
from capd.evals.folder import EPISODES, read_episodes
from capd.evals.results import Episode
from capd.evals.task_file import read_task_file
from tests.properties.support import ANY_TEXT, JSON, given, or_refused, soup

PLAN = SimpleNamespace(slots=lambda: [SimpleNamespace(id=f"e{n}", task="t") for n in range(4)])
PLAYED = st.lists(st.tuples(st.integers(0, 3), st.none() | st.floats(0, 1), ANY_TEXT), max_size=6)
BITS = (b"{", b"}", b"\n", b'{"task":"t"', b',"args":', b',"messages":', b"[", b"1", b"\xff\xfe")


def line(number, reward, answer):
    status = "error" if reward is None else "graded"
    same = {"group": "g", "task": "t", "args": {}, "seed": 0, "attempt": 0, "agent": "a"}
    episode = Episode(id=f"e{number}", status=status, reward=reward, answer=answer, **same)
    return disk.json_line(vars(episode))


@given(
    st.lists(
        st.builds(
            TaskRow, st.text(max_size=5), st.dictionaries(st.text(max_size=3), JSON, max_size=2)
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n \n"]),
    st.booleans(),
)
def test_a_task_file_reads_the_same_however_it_was_saved(tmp_path, rows, encoding, end, ended):
    text = end.join(json.dumps(vars(row), ensure_ascii=False) for row in rows) + end * ended
    (file := tmp_path / "tasks").write_bytes(text.encode(encoding))
    assert [row for _, row in read_task_file(file)] == rows


@given(soup(*BITS))
@example(b"[" * 20_000)
def test_any_file_is_read_or_refused(tmp_path, data):
    (file := tmp_path / EPISODES).write_bytes(data)
    with or_refused():
        assert read_task_file(file)
    with or_refused():
        assert read_episodes(tmp_path, PLAN) == []
    with or_refused():
        assert not calibration.load(file)


@given(PLAYED, st.integers(0, 1 << 16), st.sampled_from([0, 100]))
def test_a_cut_episodes_file_has_each_whole_episode_once(tmp_path, played, cut, zeros):
    """A crash may also leave zeros where the last block should be."""
    lines = [line(*one) for one in played]
    data = b"".join(lines)
    data = data[: cut % (len(data) + 1)]
    whole = len(data.splitlines(keepends=True))
    if whole and data.splitlines()[-1] + b"\n" != lines[whole - 1]:
        whole -= 1
    elif not data.endswith(b"\n"):
        zeros = 0
    (tmp_path / EPISODES).write_bytes(data + bytes(zeros))
    expected = {}
    for number, reward, _ in played[:whole]:
        if expected.get(f"e{number}") is None:
            expected[f"e{number}"] = reward
    found = read_episodes(tmp_path, PLAN)
    assert [(episode.id, episode.reward) for episode, _ in found] == list(expected.items())
    assert all(kept in lines for _, kept in found)


@given(st.integers(0, 1), st.integers(-2047, 2047), st.integers(0, 2000), st.integers(2100, 4095))
def test_a_calibration_survives_its_file_and_its_scales_invert(tmp_path, mode, offset, low, high):
    joints = {name: calibration.Joint(n, mode, offset, low, high) for n, name in enumerate(JOINTS)}
    (file := tmp_path / "arm.json").write_text(calibration.as_text(joints))
    assert calibration.load(file) == joints
    for name, joint in joints.items():
        scale = calibration.Scale.of(name, joint)
        assert [round(scale.ticks(scale.angle(ticks))) for ticks in (low, high)] == [low, high]
