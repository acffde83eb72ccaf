"""Runs and their lists of episodes, and what the server refuses."""

import hashlib
import json
import shutil
import socket
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.async_api import expect

import capd.evals
from tests.support import run_cli
from tests.viewer.viewing import api, episode_line, fetch, viewer, write_run, write_trace

FIRST = "sort-r0-s0-a0"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    write_run(runs / "strong", {"sort": [1, 1, 0.5, 1], "count": [1, None, 0, 1]})
    write_run(runs / "weak", {"sort": [0, 0, 0.25, 0]})
    return runs


@pytest.fixture(scope="module")
async def address(runs):
    async with viewer(runs) as address:
        yield address


async def test_runs_stand_side_by_side_with_the_intervals_of_the_eval(page, address, runs):
    await page.goto(address)
    cells = page.locator(".comparison tr", has_text="sort").locator("td")
    await expect(cells).to_have_count(2)
    for index, name in enumerate(("weak", "strong")):
        score = capd.evals.load(runs / name).summary["sort"]
        cell = cells.nth(index)
        await expect(cell.locator("a")).to_have_text(f"{score.mean:.3f}")
        track, span = [await cell.locator(part).bounding_box() for part in (".interval", ".span")]
        ends = [(span["x"] + more - track["x"]) / track["width"] for more in (0, span["width"])]
        assert ends == pytest.approx(score.interval, abs=0.02)
    await page.get_by_label("Compare weak").uncheck()
    await expect(cells).to_have_count(1)
    await page.get_by_role("link", name="1 error").click()
    await expect(page.locator(".episodes a")).to_have_text(["count-r1-s1-a0"])


async def test_episodes_are_filtered_and_the_address_keeps_the_filters(page, address):
    await page.goto(f"{address}#/run/strong")
    listed = page.locator(".episodes a")
    await expect(listed).to_have_count(8)
    await page.locator("[name=max]").fill("0.5")
    await expect(listed).to_have_text(["sort-r0-s2-a0", "count-r1-s2-a0"])
    await page.get_by_role("button", name="Reward").click()
    await expect(listed).to_have_text(["count-r1-s2-a0", "sort-r0-s2-a0"])
    await page.locator("[name=task]").select_option("sort")
    await expect(listed).to_have_text(["sort-r0-s2-a0"])
    await listed.click()
    await expect(page.locator(".grade .value")).to_have_text("0.500")
    await page.locator("#trail").get_by_text("strong").click()
    await expect(listed).to_have_text(["sort-r0-s2-a0"])
    await expect(page.locator("[name=max]")).to_have_value("0.5")

    await page.goto(f"{address}#/run/strong?text=SIMULATOR+died")
    await expect(listed).to_have_text(["count-r1-s1-a0"])
    await listed.click()
    await expect(page.locator(".grade")).to_contain_text("The simulator died on seed 1.")


async def test_a_run_that_is_being_written_grows_on_the_page(page, address, runs):
    await page.goto(address)
    await expect(page.locator(".runs")).to_be_visible()
    file = write_run(runs / "growing", {"sort": [1] * 100}, seeds=200) / "episodes.jsonl"
    line = episode_line("sort", 0, 100, 0)
    with file.open("a") as lines:
        print(line[:40], end="", file=lines, flush=True)
        await page.get_by_role("link", name="growing").click()
        await expect(page.locator(".figures")).to_contain_text("100 of 200")
        await expect(page.locator(".problem:visible")).to_have_count(0)
        print(line[40:], end="", file=lines, flush=True)
        await page.get_by_role("button", name="Next").click()
        await expect(page.locator(".episodes a")).to_have_text(["sort-r0-s100-a0"])
        print("damaged\n" + line, end="", file=lines, flush=True)
    await expect(page.locator(".problem:visible")).to_contain_text("line 102, is damaged")
    await expect(page.locator(".total")).to_have_text("101 episodes")
    shutil.rmtree(file.parent)
    await page.goto(address)
    await expect(page.locator(".runs .name")).to_have_text(["weak", "strong"])


async def test_lines_that_are_unknown_odd_or_damaged_are_shown_as_such(page, address, runs):
    call = {"type": "call", "time": 1, "duration": 0, "role": "daemon", "capability": ""}
    refusal = {"kind": "PermissionDenied", "message": "example.test is not allowed."}
    image = {"type": "image_url", "image_url": {"url": "https://example.test/a.png"}}
    write_trace(
        runs / "weak",
        FIRST,
        call | {"method": "capd.v1.Notice.Network", "error": refusal},
        call | {"method": "other.v1.Oven.Heat", "requests": [{"degrees": 200}]},
        call | {"method": "capd.v1.Desktop.Act", "requests": [{"actions": 7}]},
        {"type": "weather", "sky": {"onclick": "clear"}, "wind": float("nan")},
        {"type": "message", "message": {"role": {"style": 1}, "content": [image, 5, "\ud800"]}},
        {"type": "message", "message": {"role": "assistant", "tool_calls": [1, {"function": {}}]}},
        {"type": "message", "message": {"content": {"$blob": "0" * 64, "size": 9, "text": True}}},
        {"type": "tokens", "ids": [1, 2, 3], "mask": [0, 1, 1]},
        '{"type": "answer", "te',
    )
    await page.goto(f"{address}#/run/weak/{FIRST}")
    for text in (
        "example.test is not allowed.",
        "degrees=200",
        'requests=[{"actions": 7}]',
        'sky={"onclick": "clear"}',
        "an image that is not shown: https://example.test/a.png",
        "has no file 'blobs/000",
        "3 ids, of which 2 were sampled",
        "Line 9 of the trace is damaged.",
    ):
        await expect(page.locator(".timeline")).to_contain_text(text)
    await page.goto(f"{address}#/run/weak/sort-r0-s9-a0")
    await expect(page.locator("#trouble")).to_contain_text("There is no episode 'sort-r0-s9-a0'")


async def test_it_answers_only_on_loopback_by_its_own_name_and_with_its_token(address):
    port = urlsplit(address).port
    listening = [one for one in psutil.net_connections("tcp") if one.status == "LISTEN"]
    assert [one.laddr.ip for one in listening if one.laddr.port == port] == ["127.0.0.1"]
    for path in ("/", "/api/runs", "/api/live", "/wrong/api/runs", "/%C3%A9/", "/static/app.js"):
        assert fetch(address, path).status == 403
    for host in ("example.test", f"example.test:{port}", "localhost.example.test", ""):
        assert fetch(address, "api/runs", Host=host).status == 403
    assert fetch(address, "api/runs", Host="localhost:9").status == 200
    assert fetch(address, "api/runs", "POST").status == 405
    assert fetch(address.rstrip("/")).getheader("Location") == urlsplit(address).path
    for path in ("", "api/runs", "api/nothing", "/"):
        policy = fetch(address, path).getheader("Content-Security-Policy")
        assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "takes a number" in (await api(address, "runs/weak/episodes?min=nan"))["error"]
    assert "--url" in (await api(address, "live"))["error"]


async def test_no_file_outside_the_run_is_served(address, runs, tmp_path):
    run, outside = runs / "strong", tmp_path / "outside"
    outside.write_text(json.dumps({"type": "answer", "text": "private"}))
    for name in (f"blobs/{'a' * 64}", f"videos/{FIRST}.mp4", "traces/sort-r0-s1-a0.jsonl"):
        (run / name).symlink_to(outside)
    names = ("a" * 64, str(outside), "../run.json")
    blobs = [{"$blob": name, "size": 9, "text": True} for name in names]
    write_trace(run, FIRST, *({"type": "answer", "text": blob} for blob in blobs))
    episodes = "api/runs/strong/episodes"
    for path in (f"{episodes}/{FIRST}", f"{episodes}/{FIRST}/export", f"{episodes}/sort-r0-s1-a0"):
        response = fetch(address, path)
        assert response.status == 200
        assert b"private" not in response.body
        assert b"by-hand" in response.body
    for path in (
        f"api/runs/strong/blobs/{'a' * 64}",
        "api/runs/strong/blobs/..%2Frun.json",
        f"{episodes}/{FIRST}/video",
        "api/runs/..",
        "static/../server.py",
        "static/..%2Fserver.py",
    ):
        assert fetch(address, path).status == 404, path


async def test_a_blob_is_never_served_as_something_that_runs(address, runs):
    drawing = b"<svg xmlns='http://www.w3.org/2000/svg'><script>1</script></svg>"
    name = hashlib.sha256(drawing).hexdigest()
    (runs / "strong" / "blobs" / name).write_bytes(drawing)
    text = fetch(address, f"api/runs/strong/blobs/{name}")
    assert text.getheader("Content-Type").startswith("text/plain")
    assert (text.body, text.getheader("X-Content-Type-Options")) == (drawing, "nosniff")
    assert fetch(address, f"api/runs/strong/blobs/{name}/picture").status == 404


def test_a_wrong_call_says_what_to_do(runs, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for args, advice in (
            ([tmp_path / "missing"], "is not a run folder"),
            ([runs, "--port", taken.getsockname()[1]], "Choose another --port"),
            ([runs, "--export", FIRST], "Name its folder"),
        ):
            result = run_cli("view", *args)
            assert (result.returncode, result.stdout) == (2, "")
            assert advice in result.stderr
