"""Scripted models find their target in the screenshot that they were sent, and act on that."""

import json
import re

import pytest

from tests.agents.servers import Reply, Use
from tests.agents.world import SCREENS, images_in, red_spot

_CHECK = {"id": "check", "code": "malicious_instructions", "message": "Is this wanted?"}
_DECISION = {"decision": "require_confirmation", "explanation": "Is this wanted?"}


@pytest.fixture(scope="module")
async def daemon(serve):
    return await serve(SCREENS)


def computer(name, **arguments):
    return Use(name, arguments, "computer")


def browser(name, **arguments):
    return Use(name, arguments, "browser")


def batch(*actions, checks=()):
    return {"type": "computer_call", "actions": actions, "pending_safety_checks": checks}


def spot(request, grid=None):
    return dict(zip("xy", red_spot(request, grid), strict=True))


async def test_claude_works_a_desktop_and_a_failure_halts_its_batch(play):
    def act(request):
        return Reply(
            computer("left_click", coordinate=red_spot(request)),
            computer("type", text="helloxx"),
            computer("key", text="BackSpace", repeat=2),
            computer("key", text="Return"),
            computer("cursor_position"),
            computer("zoom", region=[0, 0, 100, 300]),
            computer("left_click", coordinate=[1900, 10]),
            computer("type", text="never"),
        )

    played = await play("anthropic", Reply(computer("screenshot")), act, Reply(""), task="window")
    assert (*played.ending, played.episode.steps) == (1, "done", 8)
    assert str(red_spot(played.server.requests[1])) in played.results[5]
    assert len(images_in(played.server.requests[2])) == 2
    assert "off the screen" in played.results[-2]
    assert played.results[-1].endswith("an earlier computer action in this turn failed.")


async def test_an_older_claude_is_told_the_size_of_its_screenshots(play):
    def use(action, **arguments):
        return Use("computer", {"action": action, **arguments})

    def act(request):
        click = use("left_click", coordinate=red_spot(request))
        return Reply(click, use("type", text="hello\n"), use("left_click", key="shift"))

    script = Reply(use("screenshot")), act, Reply("")
    played = await play("anthropic:claude-opus-4-6", *script, task="window")
    assert played.ending == (1, "done")
    assert played.results[-1] == "Done."
    tool = played.server.requests[0]["tools"][0]
    size = (tool["display_width_px"], tool["display_height_px"])
    assert size == images_in(played.server.requests[1])[0].size == (1280, 800)


async def test_claude_works_a_browser_by_pixel_and_by_reference(play):
    def by_pixel(request):
        return Reply(
            browser("triple_click", target={"type": "coordinate", **spot(request)}),
            browser("type", text="hello"),
            browser("new_tab"),
            browser("navigate", url=f"data:text/html,<title>{'long ' * 2000}</title>Second"),
            browser("get_page_text"),
            browser("read_page", filter="interactive", tab_id="1"),
            browser("close_tab", tab_id="2"),
            browser("find", query="the size dropdown"),
        )

    def by_reference(request):
        found = request["messages"][-1]["content"][-1]["content"][0]["text"]
        size = {"type": "ref", "ref": re.search(r"ref=(\w+)", found)[1]}
        word = {"type": "ref", "ref": re.search(r"textbox.*?ref=(\w+)", json.dumps(request))[1]}
        return Reply(
            browser("form_input", target=size, value="L"),
            browser("left_click", target=word),
            browser("key", text="Return"),
            browser("switch_tab", tab_id="7"),
        )

    script = Reply(browser("screenshot")), by_pixel, by_reference, Reply("")
    played = await play("anthropic", *script, task="page")
    assert (played.episode.error, played.episode.reason) == (None, "hello!")
    assert "Second" in played.results[5]
    assert [result.startswith("Error") for result in played.results] == [False] * 12 + [True]


@pytest.mark.parametrize(
    ("model", "task"), [("gpt-5.5", "window"), ("computer-use-preview", "page")]
)
async def test_openais_computer_gets_a_screenshot_even_after_a_mistake(play, model, task):
    def act(request):
        click = {"type": "click", "button": "left", **spot(request)}
        clear = {"type": "keypress", "keys": ["CTRL", "A" if task == "page" else "U"]}
        enter = {"type": "keypress", "keys": ["ENTER"]}
        scroll = {"type": "scroll", "x": 5, "y": 5, "scroll_x": 0, "scroll_y": 240}
        actions = click, clear, {"type": "type", "text": "hello"}, enter, scroll
        return Reply(batch(*actions, checks=[_CHECK]))

    miss = batch({"type": "click", "button": "left", "x": 5000, "y": 1})
    script = Reply(batch({"type": "screenshot"})), Reply(miss), act, Reply("")
    played = await play(f"openai:{model}", *script, task=task, keep_images=1)
    assert (*played.ending, played.episode.steps) == (1, "done", 3)
    assert "off the screen" in played.server.requests[2]["input"][-1]["content"]
    assert [image.width for image in images_in(played.server.requests[3])] == [64, 64, 1280]
    assert "Is this wanted?" in json.dumps(played.messages)


async def test_gemini_works_a_desktop_on_its_grid(play):
    def act(request):
        click = Use("click", {**spot(request, 1000), "intent": "Focus the window."})
        return Reply(click, Use("type", {"text": "hello", "press_enter": True}))

    played = await play("gemini", Reply(Use("take_screenshot")), act, Reply(""), task="window")
    assert (*played.ending, played.episode.steps) == (1, "done", 3)


async def test_an_older_gemini_works_a_browser_and_is_always_told_the_url(play):
    def act(request):
        typing = {**spot(request, 1000), "text": "hello", "safety_decision": _DECISION}
        return Reply(Use("click_at", {"x": 4000}), Use("type_text_at", typing))

    script = Reply(Use("open_web_browser")), act, Reply("")
    played = await play("gemini:gemini-2.5-computer-use-preview-10-2025", *script, task="page")
    assert played.ending == (1, "done")
    assert "needs the argument 'y'" in played.results[1]


async def test_a_safety_check_can_stop_the_episode_before_the_action(play):
    typing = Use("type", {"text": "hello", "safety_decision": _DECISION})
    played = await play("gemini", Reply(typing), task="page", safety_checks="stop")
    assert (*played.ending, played.episode.steps) == (0, "safety_check", 0)


async def test_a_chat_model_works_a_browser_by_pixel(play):
    def act(request):
        click = {"action": "triple_click", "coordinate": red_spot(request)}
        return Reply(Use("computer", click), Use("computer", {"action": "type", "text": "hello\n"}))

    look = Reply(Use("computer", {"action": "screenshot"}))
    played = await play("chat", look, act, Reply(""), task="page", harness="computer")
    assert played.ending == (1, "done")


async def test_of_two_screens_the_second_has_functions_whose_names_do_not_clash(play):
    script = Reply(Use("tool_navigate", {"url": "data:text/html,<title>hello</title>"})), Reply("")
    played = await play("gemini", *script, task="everything")
    assert played.ending == (1, "done")
    assert "ENVIRONMENT_DESKTOP" in json.dumps(played.server.requests[0]["tools"])
