"""`command:LINE`: an agent that is a command-line program, run inside the session."""

import json

from capd.capabilities.shell.wire import checked_env
from capd.client.session import Session
from capd.core import errors, json_text
from capd.core.answer import Answer, Prompt
from capd.harnesses.agents.base import Agent
from capd.harnesses.agents.conversation import text_of

_LONGEST_VARIABLE = 120_000  # bytes; Linux takes 128 KiB
_SLACK_SECONDS = 5  # so that it is the task's own clock that stops the agent
_WITHOUT_A_TASK_SECONDS = 1800


def command(
    line: str, /, *, env: dict[str, str] | None = None, grade_failures: bool = False
) -> Agent:
    """Runs `line` in bash. It gets the prompt on stdin and in $CAPD_PROMPT, and prints its answer.

    A status from 1 to 127 makes the episode an error, as when the program's provider is down,
    unless `grade_failures` is set.
    """
    given = checked_env(env)

    async def agent(session: Session, prompt: Prompt) -> Answer:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        text = json_text.encodable("\n\n".join(map(text_of, messages)))
        variables = {"CAPD_PROMPT": text, "CAPD_MESSAGES": json.dumps(messages)}
        for name, value in list(variables.items()):
            if "\0" in value or len(value.encode()) > _LONGEST_VARIABLE:
                if name in line:
                    raise errors.Unsupported(f"This prompt does not fit in ${name}. Read stdin.")
                del variables[name]
        seconds = (await session.info()).timeout or _WITHOUT_A_TASK_SECONDS
        result = await session.shell.run(
            line, timeout=seconds + _SLACK_SECONDS, stdin=text, env=given | variables
        )
        if 0 < result.exit_code < 128 and not (grade_failures or result.timed_out):
            said = (result.stderr or result.stdout).strip()[-1000:]
            raise errors.Unavailable(
                f"The agent's command exited with {result.exit_code}: {said} (To grade such "
                "episodes, pass --agent-arg grade_failures=true.)"
            )
        answer = result.stdout.strip()
        return Answer(
            answer,
            messages=[*messages, {"role": "assistant", "content": answer}],
            stop_reason=f"exit_{result.exit_code}" if result.exit_code else "done",
        )

    return agent
