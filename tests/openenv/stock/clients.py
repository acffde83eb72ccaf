"""OpenEnv's own clients and validator, on `capd openenv`. It runs in OpenEnv's environment."""

import asyncio
import json
import sys

from openenv.cli._validation import validate_running_environment
from openenv.core import GenericEnvClient
from openenv.core.mcp_client import MCPToolClient

url, token = sys.argv[1:]
headers = {"Authorization": f"Bearer {token}"}
count = {"command": "wc -l < notes.txt"}
seen = {}

with GenericEnvClient(base_url=url, headers=headers).sync() as env:
    seen["prompt"] = env.reset(task="count", args={"n": 5}, seed=2).observation["prompt"]
    lines = env.step({"tool_name": "bash", "arguments": count}).observation["result"]["data"]
    last = env.step({"answer": lines})
    seen["right"] = [lines.strip(), last.reward, last.done, env.state()["step_count"]]
    env.reset(seed=0)
    seen["wrong"] = env.step({"answer": "0"}).reward
    try:
        env.reset(task="cuont")
    except RuntimeError as error:
        seen["refusal"] = str(error)


async def with_tools():
    async with MCPToolClient(base_url=url, headers=headers) as env:
        await env.reset(task="count", seed=0)
        seen["tools"] = [tool.name for tool in await env.list_tools()]
        seen["called"] = (await env.call_tool("bash", **count)).strip()


asyncio.run(with_tools())
seen["validator"] = validate_running_environment(url.replace("//", f"//me:{token}@"), 60)
print(json.dumps(seen))
