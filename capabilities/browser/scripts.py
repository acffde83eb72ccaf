"""Callers' scripts, run in the page's own world."""

import json
import re
import secrets

from capd.capabilities.browser.logs import brief, describe_exception
from capd.capabilities.browser.pipe import Json
from capd.capabilities.browser.tab import Tab
from capd.core.errors import InvalidArgument, PageError
from capd.core.limits import MIB

_MOST_CHARACTERS = 8 * MIB
_GROUP = "capd-evaluate"
_FINISH = f"""async function (argument) {{
  const value = await (typeof this == "function" ? this(JSON.parse(argument)) : this);
  return JSON.stringify(value)?.slice(0, {_MOST_CHARACTERS} + 1) ?? "null";
}}"""


async def evaluate(tab: Tab, script: str, argument_json: str) -> str:
    """The script's value, as JSON."""
    if re.match(r"\s*(async\s+)?function\s*\(", script):  # which is no statement
        script = f"({script.rstrip().removesuffix(';')}\n)"
    shared = {"awaitPromise": True, "userGesture": True, "objectGroup": _GROUP}
    try:
        ran = await tab.devtools.call(
            "Runtime.evaluate", expression=script, replMode=True, **shared
        )
        if _syntax_error(ran):
            await _require_parses(tab, script)
        value = _result(ran)
        if value["type"] in ("object", "function") and "objectId" in value:
            finished = await tab.devtools.call(
                "Runtime.callFunctionOn",
                functionDeclaration=_FINISH,
                objectId=value["objectId"],
                arguments=[{"value": argument_json or "null"}],
                **shared,
            )
            text = str(_result(finished).get("value"))
        elif value["type"] == "bigint" or value.get("unserializableValue") == "-0":
            text = value["unserializableValue"].removesuffix("n")
        else:
            text = json.dumps(value.get("value"))
    finally:
        tab.devtools.tell("Runtime.releaseObjectGroup", objectGroup=_GROUP)
    if len(text) > _MOST_CHARACTERS:
        raise PageError(f"The script's value is over {_MOST_CHARACTERS // MIB} MiB. Return less.")
    try:
        json.loads(text)
    except (ValueError, RecursionError):  # a page can replace JSON.stringify
        raise PageError("The script's value cannot be read as JSON.") from None
    return text


async def _require_parses(tab: Tab, script: str) -> None:
    """A typo is the caller's fault, and no zero. But a page can cause a SyntaxError too, by bad
    JSON or by declaring one of the script's names, so it is parsed in a world that nobody has used.
    """
    world = await tab.devtools.call(
        "Page.createIsolatedWorld", frameId=tab.target, worldName=secrets.token_hex(8)
    )
    parsed = await tab.devtools.call(
        "Runtime.evaluate",
        expression=f"throw 0;{script}",
        contextId=world["executionContextId"],
        replMode=True,
        objectGroup=_GROUP,
    )
    if _syntax_error(parsed):
        mistake = brief(describe_exception(parsed["exceptionDetails"]))
        raise InvalidArgument(f"The script is not valid JavaScript, and did not run. {mistake}")


def _syntax_error(outcome: Json) -> bool:
    thrown = outcome.get("exceptionDetails", {}).get("exception", {})
    return bool(thrown.get("className") == "SyntaxError")


def _result(outcome: Json) -> Json:
    if "exceptionDetails" in outcome:
        thrown = describe_exception(outcome["exceptionDetails"])
        raise PageError(f"The script threw {brief(thrown)}")
    result: Json = outcome["result"]
    return result
