"""The agent, and the life of each episode's process."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capd.client.records import Manifest
from capd.client.session import Session
from capd.core import errors
from capd.core.answer import Answer, Prompt
from capd.core.limits import MAX_MESSAGE_BYTES
from capd.harnesses.agents import models
from capd.harnesses.agents.base import TRANSCRIPT, Agent, Transcript
from capd.harnesses.agents.browser_use import installing
from capd.harnesses.agents.browser_use.episode import Episode
from capd.harnesses.agents.conversation import split_system, text_of
from capd.harnesses.agents.model import Model, Settings, encodable

_DRIVER = Path(__file__).with_name("driver.py")
_SILENT_SECONDS = 300
_OFFLINE = {
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "BROWSER_USE_DISABLE_EXTENSIONS": "1",
    "BROWSER_USE_LOGGING_LEVEL": "result",
    "PYTHON_DOTENV_DISABLED": "1",
}


@contextlib.asynccontextmanager
async def browser_use(
    model: str,
    /,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    system: str | None = None,
    temperature: models.Temperature | None = None,
    effort: str | None = None,
    max_tokens: models.Count | None = None,
    max_turns: models.Count = 100,
    episode_tokens: models.Count | None = None,
    images: bool = True,
    retries: models.Retries = models.RETRIES,
    request_timeout: models.Seconds = models.REQUEST_SECONDS,
    extra_body: dict[str, Any] | None = None,
) -> AsyncIterator[Agent]:
    """`model` is a Chat Completions model, or another agent's, as in anthropic:MODEL."""
    kind, _, name = model.partition(":")
    kind, name = (kind, name) if kind in models.KINDS and name else ("chat", model)
    settings = Settings(temperature, max_tokens, effort, retries, request_timeout, extra_body or {})
    opened = models.open_model(kind, name, base_url, api_key, settings)

    async with contextlib.aclosing(opened):
        job = {"model": name, "images": images, "max_turns": max_turns}
        yield _BrowserUse(await installing.find_python(), opened, job, system, episode_tokens)


@dataclass(frozen=True)
class _BrowserUse:
    python: str
    model: Model
    job: dict[str, Any]
    system: str | None
    episode_tokens: int | None

    def check_tasks(self, manifest: Manifest, names: Iterable[str]) -> None:
        browsers = {name for name, info in manifest.capabilities.items() if info.kind == "browser"}
        if unfit := [n for n in names if len(browsers & {*manifest.tasks[n].capabilities}) != 1]:
            raise errors.InvalidArgument(
                f"browser-use needs tasks that grant one browser, unlike: {', '.join(unfit)}. "
                "Choose others with --tasks."
            )

    async def __call__(self, session: Session, prompt: Prompt) -> Answer:
        transcript = TRANSCRIPT.get(None) or Transcript()
        transcript.begin(self.system, prompt)
        instructions, said = split_system(transcript.messages)
        browser = session.browser
        if not await browser.may_evaluate():
            raise errors.Unsupported(
                "browser-use works through CDP, which Browser(evaluate=False) withholds."
            )
        async with session.forward("cdp") as cdp:
            task = "\n\n".join(map(text_of, said))
            job = {**self.job, "task": task, "system": instructions, "cdp_url": cdp.url}
            episode = Episode(session.id, self.model, browser, transcript, job, self.episode_tokens)
            try:
                return await _play(self.python, episode)
            finally:
                episode.record_results([])


async def _play(python: str, episode: Episode) -> Answer:
    with tempfile.TemporaryDirectory(prefix="capd-browser-use-") as home:
        log = Path(home, "log")
        with log.open("wb") as stderr:
            process = await asyncio.create_subprocess_exec(
                *(python, "-I", str(_DRIVER)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                cwd=home,
                env={"PATH": os.defpath, "HOME": home, "TMPDIR": home, **_OFFLINE},
                process_group=0,
                limit=MAX_MESSAGE_BYTES,
            )
        assert process.stdin
        assert process.stdout
        try:
            while line := await asyncio.wait_for(process.stdout.readline(), _SILENT_SECONDS):
                reply = await episode.serve(encodable(json.loads(line)))
                if isinstance(reply, Answer):
                    return reply
                process.stdin.write(json.dumps(reply).encode() + b"\n")
        except TimeoutError as error:
            if isinstance(error, errors.Error):
                raise
            return episode.answer(done=False, text="")  # a page can hang it
        finally:
            await installing.end(process)
        raise errors.Crashed(f"browser-use has died: {installing.last_words(log.read_bytes())}.")
