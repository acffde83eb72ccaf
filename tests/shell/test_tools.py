import asyncio
import io

import PIL.Image
import pytest

import capd


@pytest.fixture
async def kit(s):
    async with capd.harnesses.attach(s.as_agent(), "shell") as attached:
        yield attached


@pytest.fixture
def tool(kit):
    """Calls a tool, and gives its text once it has or has not failed as expected."""

    async def call(name, fails=False, **args):
        result = await kit.call(name, args)
        assert result.is_error == fails, result.text
        return result.text

    return call


async def test_bash_keeps_state_and_bounds_its_output(tool):
    assert await tool("bash", command="cd /tmp; x=1") == "[no output]"
    text = await tool("bash", fails=True, command="echo $PWD $x; echo oops >&2; (exit 2)")
    assert text == "/tmp 1\n[stderr]\noops\n[exit code 2]"
    long = await tool("bash", command="seq 500000")
    assert len(long) < 31_000
    assert long.startswith("1\n2\n")
    assert "500000\n[The output was truncated" in long


async def test_a_server_started_by_the_tool_outlives_the_kit(kit, tool, running):
    await tool("bash", command="sleep 72 &")
    await kit.close()
    assert await running("sleep 72") == 1


@pytest.mark.parametrize(
    ("before", "args", "after"),
    [
        (b"all:\r\n\techo a\r\n", {"old_string": "echo a"}, b"all:\r\n\tX\r\n"),
        (b"n=1 \xb5m\n", {"old_string": "n=1"}, b"X \xb5m\n"),
        (b"a\r\nb\r\nc", {"old_string": "\nb", "new_string": "\nB\nB"}, b"a\r\nB\r\nB\r\nc"),
        (b"a\r\nb\nc\n", {"old_string": "a\nb"}, b"X\nc\n"),
        (b"a.a.", {"old_string": "a", "new_string": r"\1$&", "replace_all": True}, rb"\1$&.\1$&."),
        (b"ab", {"old_string": "ab", "new_string": ""}, b""),
        (b"red\ngreen", {"insert_line": 2, "new_string": "blue"}, b"red\ngreen\nblue"),
        (b"a\r\nb\r\n", {"insert_line": 1}, b"a\r\nX\r\nb\r\n"),
        (b"a\n", {"insert_line": 0, "new_string": "X\n"}, b"X\na\n"),
        (b"a\n", {"insert_line": 1}, b"a\nX\n"),
        (b"", {"insert_line": 0}, b"X\n"),
        pytest.param(
            b"a\n" * 9000, {"insert_line": 4096}, b"a\n" * 4096 + b"X\n" + b"a\n" * 4904, id="far"
        ),
    ],
)
async def test_an_edit_changes_only_the_bytes_that_it_names(s, tool, before, args, after):
    await s.files.write("file", before)
    await tool("edit", path="file", **{"new_string": "X", **args})
    assert await s.files.read("file") == after


@pytest.mark.parametrize(
    ("args", "advice"),
    [
        ({"old_string": "x = 1"}, "2 times, at lines 1, 3"),
        ({"old_string": "aa"}, "2 times"),
        ({"old_string": "    return aaa"}, "2\t\treturn aaa"),
        ({"old_string": "absent"}, "not found"),
        ({"old_string": "X"}, "the same"),
        ({"insert_line": 4}, "from 0 to 3"),
        ({"insert_line": 1, "old_string": "x"}, "either"),
        ({}, "either"),
        ({"old_string": "x", "path": "missing"}, "missing"),
    ],
)
async def test_a_refused_edit_says_why_and_changes_nothing(s, tool, args, advice):
    content = b"x = 1\n\treturn aaa\nx = 1\n"
    await s.files.write("file", content)
    assert advice in await tool("edit", fails=True, **{"path": "file", "new_string": "X", **args})
    assert await s.files.read("file") == content


async def test_editing_and_writing_keep_a_script_runnable(s, tool):
    await s.files.write("go.sh", "#!/bin/sh\necho one\n", mode=0o755)
    assert "2\techo two" in await tool("edit", path="go.sh", old_string="one", new_string="two")
    assert await tool("bash", command="./go.sh") == "two\n"
    await tool("write", path="go.sh", content="#!/bin/sh\necho three\n")
    assert await tool("bash", command="./go.sh; ls -A; stat -c %a go.sh") == "three\ngo.sh\n755\n"


async def test_edits_made_in_parallel_all_land(s, tool):
    await s.files.write("file", "abcdef")
    edits = [tool("edit", path="file", old_string=c, new_string=c.upper()) for c in "abcdef"]
    await asyncio.gather(*edits)
    assert await s.files.read("file") == b"ABCDEF"


@pytest.mark.parametrize("lines", [3000, 400_000])
async def test_read_pages_through_a_file(s, tool, lines):
    await s.shell.run(f"seq {lines} >file")
    first = await tool("read", path="file")
    assert first.startswith("     1\t1\n     2\t2\n")
    assert first.endswith("Go on with offset=2001.]")
    assert await tool("read", path="file", offset=lines) == f"{lines:6}\t{lines}"
    assert "There is no line" in await tool("read", fails=True, path="file", offset=lines + 1)


async def test_read_copes_with_any_path(s, tool):
    await s.shell.run(r"mkdir d; touch d/empty; printf 'a\0' >d/bin; mkfifo d/fifo; mkdir d/sub")
    await s.files.write("long", "x" * 2_000_000 + "\nend")
    assert await tool("read", path="long") == f"     1\t{'x' * 2000}[... line cut]\n     2\tend"
    assert "empty" in await tool("read", path="d/empty")
    assert "binary" in await tool("read", fails=True, path="d/bin")
    assert "pipe" in await tool("read", fails=True, path="d/fifo")
    assert (await tool("read", path="d")).split()[1::2] == ["bin", "empty", "fifo", "sub/"]


@pytest.mark.parametrize("format", ["png", "jpeg"])
async def test_read_shows_pictures(s, kit, format):
    file = io.BytesIO()
    PIL.Image.new("RGB", (30, 20)).save(file, format)
    await s.files.write("picture", file.getvalue())
    (image,) = (await kit.call("read", {"path": "picture"})).images
    assert (image.width, image.height, image.media_type) == (30, 20, f"image/{format}")


@pytest.fixture
async def project(s):
    files = {
        "top.py": b"import os\nTODO one\n",
        "src/a b.py": b"todo two \xb5\r\n",
        "src/deep/-c.h": b"--flag $(touch hacked)\n",
        "src/data.bin": b"TODO\0",
        "node_modules/x.py": b"TODO hidden\n",
    }
    for path, content in files.items():
        await s.files.write(path, content)
    await s.shell.run("touch -d yesterday top.py; mkfifo src/fifo.py")


@pytest.mark.usefixtures("project")
async def test_glob_finds_files_by_name(tool):
    assert await tool("glob", pattern="*.py") == "src/a b.py\ntop.py"
    assert await tool("glob", pattern="src/**/*.{c,h}") == "src/deep/-c.h"
    assert await tool("glob", pattern="[!x] ?.py", path="src") == "src/a b.py"
    assert await tool("glob", pattern="/workspace/*.py") == "/workspace/top.py"
    assert await tool("glob", pattern="node_modules/*") == "node_modules/x.py"
    assert "No file" in await tool("glob", pattern="$(touch hacked)")
    assert "nowhere" in await tool("glob", fails=True, pattern="*", path="nowhere")


@pytest.mark.usefixtures("project")
async def test_grep_finds_text(s, tool):
    assert await tool("grep", pattern=r"TODO\s\w+") == "top.py:2:TODO one"
    both = await tool("grep", pattern="todo", ignore_case=True)
    assert both == "src/a b.py:1:todo two \ufffd\ntop.py:2:TODO one"
    assert await tool("grep", pattern="--flag", path="src", output="files") == "src/deep/-c.h"
    around = await tool("grep", pattern="TODO", path="top.py", context=1)
    assert around == "top.py-1-import os\ntop.py:2:TODO one"
    assert "No match" in await tool("grep", pattern="$(touch hacked)", glob="*.h")
    assert "parenthes" in await tool("grep", fails=True, pattern="(", glob="*.none")
    assert not await s.files.exists("hacked")


async def test_searches_are_bounded(s, tool):
    await s.shell.run("seq 1000 | xargs touch; seq 100000 >1")
    for text in (await tool("glob", pattern="*"), await tool("grep", pattern=".")):
        assert len(text.splitlines()) == 301
        assert text.endswith("Narrow the search.]")
