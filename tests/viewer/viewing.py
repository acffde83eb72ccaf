"""The real command, and run folders that are written by hand."""

import asyncio
import contextlib
import http.client
import json
import os
from urllib.parse import urlsplit

from tests.support import CAPD


@contextlib.asynccontextmanager
async def viewer(*args, token=""):
    """Gives the address that `capd view` prints. It must end quietly when it is told to."""
    process = await asyncio.create_subprocess_exec(
        *CAPD,
        "view",
        *map(str, args),
        env={**os.environ, "CAPD_TOKEN": token},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        address = (await process.stdout.readline()).decode().strip()
        assert address, await process.stderr.read()
        yield address
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        _, said = await process.communicate()
    assert (process.returncode, said.count(b"\n")) == (0, 1), said


def fetch(address, path="", method="GET", **headers):
    """The path is sent as it is written."""
    parts = urlsplit(address)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request(method, path if path[:1] == "/" else parts.path + path, None, headers)
        response = connection.getresponse()
        response.body = response.read()
        return response


async def api(address, path):
    response = await asyncio.to_thread(fetch, address, f"api/{path}")
    return json.loads(response.body)


def write_run(folder, rewards, seeds=None, **plan):
    """`rewards` has a list for each task, by seed. None is an error."""
    for name in ("traces", "blobs", "videos"):
        (folder / name).mkdir(parents=True)
    plan = {
        "format": 1,
        "capd": "0",
        "created": "2030-01-02T03:04:05.000+00:00",
        "environment": {"name": "by-hand", "capabilities": {}, "limits": {}},
        "isolation": "unneeded",
        "agent": {"name": folder.name, "args": {}},
        "limits": {},
        "group": 1,
        "seeds": list(range(seeds or max(map(len, rewards.values())))),
        "tasks": [{"task": task, "args": {}} for task in rewards],
    } | plan
    (folder / "run.json").write_text(json.dumps(plan))
    lines = [
        episode_line(task, row, seed, reward)
        for row, task in enumerate(rewards)
        for seed, reward in enumerate(rewards[task])
    ]
    (folder / "episodes.jsonl").write_text("".join(lines))
    return folder


def episode_line(task, row, seed, reward):
    group = f"{task}-r{row}-s{seed}"
    line = {"id": f"{group}-a0", "group": group, "task": task, "args": {}, "seed": seed}
    line |= {"attempt": 0, "agent": "a", "reward": reward, "status": "graded", "steps": seed}
    if reward is None:
        line |= {"status": "error", "error": f"The simulator died on seed {seed}."}
    return json.dumps(line) + "\n"


def write_trace(folder, episode, *lines):
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    (folder / "traces" / f"{episode}.jsonl").write_text("\n".join(texts))
