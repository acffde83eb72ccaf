"""The agent of the stored run, which leaves every kind of trace line. It does not change."""

import json
import os

import capd
from capd.rollouts import Tokens

COMMAND = "wc -l < notes.txt"
TOOL = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}


async def play(s, prompt):
    if not isinstance(prompt, str):
        if os.environ.get("SAMPLE_OUTAGE"):
            raise capd.Unavailable("The provider is down.")
        return "hello"
    if "robot" in s.capabilities:
        await s.robot.step([0.5])
        await s.robot.play([[0.25], [0.25]])
        return ""
    await s.files.write("small.bin", bytes(range(4)))
    await s.files.write("large.bin", bytes(range(256)) * 5)
    await s.shell.run("printf %17000s")
    count = (await s.shell.run(COMMAND)).stdout.strip()
    call = {"name": "bash", "arguments": json.dumps({"command": COMMAND})}
    messages = [
        {"role": "user", "content": prompt},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]},
        {"role": "tool", "tool_call_id": "1", "content": count},
        {"role": "assistant", "content": count, "$own": 1},
    ]
    tokens = Tokens([7, 8, 9], [0.0, -0.5, -0.25], [0, 1, 1])
    return capd.Answer(
        count, messages=messages, tools=[TOOL], sequences=[tokens], input_tokens=1, output_tokens=2
    )
