"""Claude's editor and bash, and OpenAI's apply_patch, as harnesses."""

import pytest

import capd

EDITOR = "str_replace_based_edit_tool"
TWO = b"def a():\n    return 1\n\ndef b():\n    return 1\n"


@pytest.fixture(scope="module")
async def s(daemon):
    async with daemon.session() as session:
        yield session


@pytest.fixture(scope="module")
async def kit(s):
    return await capd.harnesses.attach(s, "anthropic", "openai")


@pytest.mark.parametrize(
    ("before", "diff", "after"),
    [
        (TWO, "@@ def b():\n-    return 1\n+    return 2", TWO[:-2] + b"2\n"),
        (TWO, "@@ def b():\n def b():\n-    return 1\n+    return 2\n", TWO[:-2] + b"2\n"),
        (TWO, "-    return 1\n+    return 2\n*** End of File", TWO[:-2] + b"2\n"),
        (
            TWO,
            "@@\n-    return 1\n+    x\n@@\n-    return 1\n+    x",
            TWO.replace(b"return 1", b"x"),
        ),
        (TWO, "@@\n     return 1\n\n+@cached\n def b():", TWO.replace(b"def b", b"@cached\ndef b")),
        (TWO, "@@ def a():\n+    pass", TWO.replace(b"a():\n", b"a():\n    pass\n")),
        (b"all:\r\n\techo a\r\n", " all:\n-\techo a\n+\techo b", b"all:\r\n\techo b\r\n"),
        (b"\xb5m\n  n=1  \nend\n", "  n=1\n-end\n+stop", b"\xb5m\n  n=1  \nstop\n"),
        (b"red\ngreen", " green\n+blue", b"red\ngreen\nblue"),
        (b"", "+first", b"first\n"),
    ],
)
async def test_a_patch_changes_only_what_it_names(s, kit, before, diff, after):
    await s.files.write("f", before, mode=0o755)
    result = await kit.call("apply_patch", {"type": "update_file", "path": "f", "diff": diff})
    assert not result.is_error, result.text
    assert (await s.files.read("f"), (await s.files.stat("f")).mode & 0o777) == (after, 0o755)


@pytest.mark.parametrize(
    ("tool", "args", "words"),
    [
        ("apply_patch", {"diff": "-    return 1\n+    x"}, "at line 2 and again at line 5"),
        ("apply_patch", {"diff": "-def a():\n+def c():\n@@\n-gone"}, "'gone' were not found"),
        ("apply_patch", {"diff": "def a():"}, "lines begin with"),
        ("apply_patch", {"diff": ""}, "no line with"),
        ("apply_patch", {"type": "create_file", "diff": "-a"}, "new file"),
        ("apply_patch", {"type": "delete_file", "path": "-rf"}, "No such file"),
        (EDITOR, {"command": "str_replace", "old_str": "return 1"}, "old_str occurs 2 times"),
        (EDITOR, {"command": "str_replace", "old_str": ""}, "old_str is empty"),
        (EDITOR, {"command": "create"}, "create needs the argument 'file_text'"),
        (EDITOR, {"command": "insert", "insert_line": -1, "insert_text": "x"}, "0 for the top"),
        (EDITOR, {"command": "view", "view_range": [4, 2]}, "view_range is"),
        (EDITOR, {"command": "undo_edit"}, "undo_edit"),
    ],
)
async def test_a_wrong_edit_is_a_result_and_changes_nothing(s, kit, tool, args, words):
    await s.files.write("f", TWO)
    usual = {"path": "f", **({"type": "update_file"} if tool == "apply_patch" else {})}
    result = await kit.call(tool, usual | args)
    assert result.is_error
    assert words in result.text
    assert await s.files.read("f") == TWO


async def test_a_patch_creates_and_deletes_files(s, kit):
    await kit.call("apply_patch", {"type": "create_file", "path": "a/$b c", "diff": "+x\n+\n+y\n"})
    assert await s.files.read("a/$b c") == b"x\n\ny\n"
    await kit.call("apply_patch", {"type": "delete_file", "path": "a/$b c"})
    assert await s.files.list("a") == []


async def test_the_editor_creates_inserts_and_views(s, kit):
    await kit.call(EDITOR, {"command": "create", "path": "c", "file_text": "red\ngreen"})
    await kit.call(EDITOR, {"command": "insert", "path": "c", "insert_line": 2, "insert_text": "b"})
    assert await s.files.read("c") == b"red\ngreen\nb"
    shown = await kit.call(EDITOR, {"command": "view", "path": "c", "view_range": [2, 2]})
    assert shown.text == "     2\tgreen\n[Lines 2 to 2 of 3. Go on with view_range [3, -1].]"


async def test_bash_keeps_its_state_until_it_is_restarted(kit):
    await kit.call("bash", {"command": "cd /tmp"})
    assert (await kit.call("bash", {"command": "pwd"})).text == "/tmp\n"
    await kit.call("bash", {"restart": True})
    assert (await kit.call("bash", {"command": "pwd"})).text == "/workspace\n"
