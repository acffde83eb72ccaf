"""Two environments on OpenEnv's own server. It runs in OpenEnv's virtual environment."""

import random
import socket

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation
from pydantic import Field


class Guess(Action):
    """Guess the number."""

    number: int = Field(ge=1, le=8)


class Hint(Observation):
    hint: str = ""


class Guessing(Environment):
    state = State()

    def reset(self, seed=None, episode_id=None, **kwargs):
        self.secret, self.left = random.Random(seed).randint(1, 8), 4
        return Hint(hint="from 1 to 8")

    def step(self, action, **kwargs):
        self.left -= 1
        if action.number == self.secret:
            return Hint(hint="right", reward=1.0, done=True)
        hint = "higher" if action.number < self.secret else "lower"
        return Hint(hint=hint, reward=0.0, done=not self.left)


class Adding(MCPEnvironment):
    state = State()

    def __init__(self):
        tools = FastMCP("adding")

        @tools.tool
        def add(a: int, b: int) -> int:
            """Adds two numbers."""
            return a + b

        super().__init__(tools)

    def reset(self, seed=None, episode_id=None, **kwargs):
        return Observation(metadata={"goal": "add"})

    def _step_impl(self, action, **kwargs):
        raise ValueError("only tools")

    async def step_async(self, action, **kwargs):
        seen = await super().step_async(action, **kwargs)
        seen.reward = float(isinstance(seen, CallToolObservation) and not seen.error)
        return seen


app = FastAPI()
app.mount("/adding", create_fastapi_app(Adding, CallToolAction, CallToolObservation))
app.mount("/", create_fastapi_app(Guessing, Guess, Hint))
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
