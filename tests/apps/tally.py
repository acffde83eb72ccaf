"""An environment whose app keeps a tally in a private file."""

from tests.support import write_env

SERVER = """
import http.server, os, pathlib, time

tally = pathlib.Path("tally")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/quit":
            print("asked to quit")
            os._exit(3)
        if self.path == "/add":
            tally.write_text(str(int(tally.read_text()) + 1))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(tally.read_bytes())


time.sleep(0.1)  # long enough for an early call to miss it
print("serving", os.environ["FLAVOUR"])
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""

ENV = """
import capd
from capd.capabilities import App, Shell

app = App(["python3", "server.py"], port=8000, files="web", env={"FLAVOUR": "plain"})
env = capd.Environment("tally", [Shell(), app], limits=capd.Limits(processes=40))


@env.task(keep_processes=True)
class FromFile(capd.Task):
    async def setup(self, s):
        await s.app.files.write("tally", "6")
        return "Make it 7."

    async def grade(self, s, answer):
        return float(await s.app.files.read_text("tally") == "7")


@env.task(keep_processes=True)
class FromPort(FromFile):
    async def grade(self, s, answer):
        get = "exec 3<>/dev/tcp/127.0.0.1/$PORT; printf 'GET / HTTP/1.0\\\\r\\\\n\\\\r\\\\n' >&3"
        return float((await s.app.run(f"{get}; tail -n1 <&3")).stdout == "7")


@env.task
class FromAnswer(capd.Task):
    async def setup(self, s):
        return "What is the tally?"

    async def grade(self, s, answer):
        return float(answer == "0")


env.task(FromAnswer, name="without_app", capabilities=["shell"])
"""


def write_tally(folder):
    (folder / "web").mkdir()
    (folder / "web/server.py").write_text(SERVER)
    (folder / "web/tally").write_text("0")
    return write_env(folder, ENV)


async def get(session, path="/"):
    """What the session's shell gets from port 8000: the body, or None."""
    request = f"printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3"
    result = await session.shell.run(
        f"exec 3<>/dev/tcp/127.0.0.1/8000 && {request} && tail -n1 <&3"
    )
    return result.stdout or None
