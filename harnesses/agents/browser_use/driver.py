"""Runs browser-use for one episode. It is a script for another environment, which has no capd.

It speaks JSON lines with its parent, which asks the model for it, so that no key comes here.
"""

import asyncio
import importlib
import json
import os
import queue
import sys
import threading
from typing import Any

_NO_LIMIT = 10**7  # seconds: the parent keeps the time


class Parent:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # what the library prints goes to the log
        self._replies = queue.Queue[Any]()
        self._turn = asyncio.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    async def ask(self, kind: str, **fields: Any) -> Any:
        async with self._turn:
            print(json.dumps({"kind": kind, **fields}), file=self._out, flush=True)
            return await asyncio.to_thread(self._replies.get)

    def _listen(self) -> None:
        for line in sys.stdin:
            self._replies.put(json.loads(line))
        os._exit(1)  # the parent has gone


class ParentsModel:
    provider = "capd"
    _verified_api_keys = True

    def __init__(self, parent: Parent, name: str) -> None:
        self._parent = parent
        self.model = self.name = self.model_name = name

    async def ainvoke(self, messages: list[Any], output_format: Any = None, **_: Any) -> Any:
        plain = [
            message.model_dump(mode="json", include={"role", "content"}) for message in messages
        ]
        optimizer = importlib.import_module("browser_use.llm.schema").SchemaOptimizer
        schema = output_format and optimizer.create_optimized_json_schema(output_format)
        text = await self._parent.ask("model", messages=plain, schema=schema)
        completion = output_format.model_validate_json(text) if output_format else text
        views = importlib.import_module("browser_use.llm.views")
        return views.ChatInvokeCompletion(completion=completion, usage=None)


async def main() -> None:
    parent = Parent()
    library = importlib.import_module("browser_use")
    job = await parent.ask("job")

    async def before_acting(state: Any, output: Any, number: int) -> None:
        thoughts = (output.thinking, output.evaluation_previous_goal, output.memory)
        await parent.ask(
            "step",
            text=output.next_goal or "",
            reasoning="\n".join(filter(None, thoughts)),
            actions=[action.model_dump(mode="json", exclude_none=True) for action in output.action],
        )

    async def after_step(agent: Any) -> None:
        results = [
            {"text": r.error or r.extracted_content or r.long_term_memory, "failed": bool(r.error)}
            for r in agent.state.last_result or ()
        ]
        await parent.ask("results", results=results)

    agent = library.Agent(
        task=job["task"],
        llm=ParentsModel(parent, job["model"]),
        browser=library.Browser(cdp_url=job["cdp_url"], is_local=False, keep_alive=True),
        # The files that it could upload are on this side, and the browser is in the session.
        tools=library.Tools(exclude_actions=["upload_file"]),
        register_new_step_callback=before_acting,
        extend_system_message=job["system"] or None,
        use_vision=job["images"],
        use_judge=False,
        directly_open_url=False,  # it would act before the first step
        llm_timeout=_NO_LIMIT,
        step_timeout=_NO_LIMIT,
        enable_signal_handler=False,
    )
    # A download's path is the session's. On this side, it would name some file of the runner's.
    agent.has_downloads_path = False
    history = await agent.run(max_steps=job["max_turns"], on_step_end=after_step)
    await parent.ask("end", done=history.is_done(), answer=history.final_result() or "")


if __name__ == "__main__":
    asyncio.run(main())
