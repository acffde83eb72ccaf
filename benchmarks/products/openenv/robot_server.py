"""An echo environment. It steps on the serving loop, and its websocket is not compressed."""

import base64
import sys
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

from benchmarks.workloads.robot import frames

_PICTURES = frames() if "--frames" in sys.argv else {}


class Targets(Action):
    values: list[float]


class Seen(Observation):
    state: list[float]
    pictures: dict[str, str]
    """As base64, since its wire is JSON."""


class Echo(Environment):
    def reset(self, **options: Any) -> Seen:
        return Seen(state=[], pictures={})

    def step(self, action: Targets, **options: Any) -> Seen:
        pictures = {name: base64.b64encode(frame).decode() for name, frame in _PICTURES.items()}
        return Seen(state=action.values, pictures=pictures)

    async def step_async(self, action: Targets, **options: Any) -> Seen:
        return self.step(action)

    @property
    def state(self) -> State:
        return State()


if __name__ == "__main__":
    app, port = create_fastapi_app(Echo, Targets, Seen), int(sys.argv[-1])
    uvicorn.run(app, host="127.0.0.1", port=port, ws_per_message_deflate=False, log_level="warning")
