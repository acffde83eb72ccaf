"""An agent acts some number of times and says how many. The grader counts in the world, so an
action that was lost or done twice scores 0. $TALLY_IN says where it acts."""

import os

import capd
from capd import capabilities

WHERE = os.environ["TALLY_IN"]
EXTRAS = {
    "browser": lambda: [capabilities.Browser()],
    "desktop": lambda: [capabilities.Desktop()],
    "both": lambda: [capabilities.Browser(), capabilities.Desktop()],
    "robot": lambda: [capabilities.Robot.sim("so101")],
}
COUNTER = """
import socket, time
server = socket.create_server(("127.0.0.1", 8000))
print(flush=True)
peer = server.accept()[0]
while peer.recv(1):
    with open("tally", "a") as tally:
        print(file=tally)
    time.sleep(0.3)
    peer.sendall(b"+")
"""

env = capd.Environment("tally", [capabilities.Shell(), *EXTRAS.get(WHERE, list)()])


@env.task
class Tally(capd.Task):
    async def setup(self, s):
        if WHERE == "tunnel":
            counter = await s.shell.spawn(["python3", "-c", COUNTER])
            await anext(counter.output())
        elif WHERE == "robot":
            await s.robot.reset()
        return str(s.seed)

    async def grade(self, s, answer):
        if WHERE in ("browser", "both"):
            count = await s.browser.evaluate("window.tally")
        elif WHERE == "desktop":
            count, _ = await s.desktop.pointer()
        elif WHERE == "robot":
            count = (await s.robot.state()).steps
        else:
            count = len(await s.files.read("tally"))
        return answer == str(count)
