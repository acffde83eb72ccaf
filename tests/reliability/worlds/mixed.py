"""The soak's environment: a plain task, one graded in a clean room, a prepared one, and a tool."""

import capd
from capd.capabilities import Shell

env = capd.Environment("mixed", [Shell()])


@env.task
class Plain(capd.Task):
    async def setup(self, s):
        self.word = f"word-{s.seed}"
        await s.files.write("note", self.word)
        return "Copy `note` to `copy`."

    async def grade(self, s, answer):
        return await s.files.read("copy") == self.word.encode()


@env.task
class Roomed(Plain):
    async def grade(self, s, answer):
        async with s.clean_room() as room:
            return (await room.shell.run("cat copy")).stdout == self.word


@env.task(prepare_network="closed")
class Prepared(Plain):
    async def prepare(self, s):
        await s.files.write("ready", "yes")

    async def grade(self, s, answer):
        return await s.files.read("ready") == b"yes" and await super().grade(s, answer)


@env.tool
def word(task: Plain) -> str:
    """Says what the note holds."""
    return task.word
