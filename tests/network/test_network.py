import base64
import hashlib
import os
import shlex

import pytest

import capd
from tests.network import island as net
from tests.support import eventually

LISTED = ["*.site.test", "ported.test:8080", "site.test"]
ENV = """
import capd
from capd.capabilities import App, Browser, Desktop, Shell

env = capd.Environment("net", [{capabilities}], network={network!r}, limits=capd.Limits({limits}))

@env.task
class Peek(capd.Task):
    async def setup(self, s):
        await s.shell.run("curl -s http://setup.test/")
        return "Look around."

    async def grade(self, s, answer):
        return 0
"""
PREPARED = """
@env.task(prepare_network=["other.test"])
class Fetch(Peek):
    async def prepare(self, s):
        await s.shell.run("for host in site other; do curl -sfo $host $host.test; done")
"""
CURL = "curl -sS --cacert cert.pem"


def environment(network, capabilities="Shell()", limits=""):
    return ENV.format(network=network, capabilities=capabilities, limits=limits)


@pytest.fixture(scope="module")
async def daemon(island):
    browser = 'Browser(evaluate=False, args=["--ignore-certificate-errors"])'
    return await island.serve(environment(LISTED, f"Shell(), {browser}", "connections=24"))


@pytest.fixture(scope="module")
async def open_daemon(island):
    return await island.serve(environment("open"))


async def notices(s):
    return [event.error async for event in s.trace() if event.method == "capd.v1.Notice.Network"]


async def test_the_manifest_states_the_policy(daemon, open_daemon):
    assert (await daemon.manifest()).network == LISTED
    assert (await open_daemon.manifest()).network == "open"


@pytest.mark.parametrize(
    "url",
    [
        "http://site.test/",
        "https://site.test/",
        "https://WWW.site.test/",
        "http://six.site.test/",
        "http://slow.site.test/",
        "http://mixed.site.test/",
        "http://ported.test:8080/",
    ],
)
async def test_a_listed_host_is_reached(s, url):
    result = await s.shell.run(f"{CURL} {url}")
    assert (result.stdout[-5:], result.stderr, result.notes) == ("hello", "", ())


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("http://other.test/", "other.test:80"),
        ("https://other.test/", "other.test:443"),
        ("http://evilsite.test/", "evilsite.test:80"),
        ("http://ported.test/", "ported.test:80"),
        (f"http://{net.SITE}/", f"{net.SITE}:80"),
        ("http://site.test@other.test/", "other.test:80"),
        ("http://site.test/redirect?http://other.test/", "other.test:80"),
    ],
)
async def test_any_other_is_refused_and_the_agent_and_the_trace_are_told(s, island, url, target):
    result = await s.as_agent().shell.run(f"{CURL} -fL {url}refused")
    note = f"The network policy refused {target}: it allows only {', '.join(LISTED)}."
    assert (result.exit_code != 0, result.notes) == (True, (note,))
    assert await notices(s) == [{"kind": "PermissionDenied", "message": note}]
    assert [one for one in island.requests("refused") if "redirect" not in one["path"]] == []
    assert not {"other.test", "evilsite.test"} & set(island.lookups())
    assert (await s.as_agent().shell.run("true")).notes == ()


async def test_the_tool_tells_of_the_agents_refusals_and_not_of_setups(s):
    await s.start("peek")
    async with capd.harnesses.attach(s.as_agent(), "shell") as kit:
        told = await kit.call("bash", {"command": "curl -s https://other.test/ | wc -c"})
        assert told.text.startswith("0\n[The network policy refused other.test:443")
        assert "setup.test" not in told.text
        flood = await kit.call("bash", {"command": "curl -s 'https://h[1-40].test/'"})
        assert flood.text.count("refused h") == 8
        assert "32 more" in flood.text
    assert len(await notices(s)) == 42


async def test_a_program_that_ignores_the_proxy_gets_nowhere_and_is_told_why(s, island):
    for host in ("site.test", net.SITE):
        result = await s.shell.run(f"exec 3<>/dev/tcp/{host}/80")
        assert result.exit_code != 0
        assert "but through the HTTP proxy" in result.notes[0]


async def test_a_closed_network_has_no_proxy_and_says_so(island):
    closed = await island.serve(environment("closed"))
    assert (await closed.manifest()).network == "closed"
    async with closed.session() as s:
        assert "proxy" not in (await s.shell.run("env")).stdout.lower()
        assert len((await s.shell.run("cat /proc/net/tcp")).stdout.splitlines()) == 1
        result = await s.shell.run("curl -sS http://site.test/")
        assert "The network policy is closed" in result.notes[0]
        assert len(await notices(s)) == 1


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        ("127.0.0.1", "loopback"),
        ("127.9.9.9", "loopback"),
        ("0.0.0.0", "unspecified"),
        ("[::1]", "loopback"),
        ("[::ffff:127.0.0.1]", "loopback"),
        ("localhost", "localhost"),
        ("loop.site.test", "loopback"),
        (net.LINK_LOCAL, "link-local"),
        (f"[::ffff:{net.LINK_LOCAL}]", "link-local"),
        ("link.site.test", "link-local"),
        (net.OWN, "own host"),
        (net.OWN_SECOND, "own host"),
        (f"[{net.OWN_V6}]", "own host"),
        ("own.site.test", "own host"),
    ],
)
async def test_even_an_open_network_excludes_the_host_and_its_link(open_daemon, island, host, kind):
    if not host.endswith(".test"):  # it does answer the daemon's own namespace
        assert island.run("curl", "-sfo", os.devnull, f"http://{host}/") == 0
    async with open_daemon.session() as s:
        for tunnel in ("", "--proxytunnel"):
            result = await s.shell.run(f"curl -sf --noproxy '' {tunnel} 'http://{host}/?guarded'")
            assert result.exit_code != 0
            assert kind in result.notes[0]
    assert island.requests("guarded") == []


async def test_an_open_network_reaches_the_rest_and_names_what_fails(open_daemon):
    async with open_daemon.session() as s:
        for host in ("other.test.", net.OTHER, f"[{net.SITE_V6}]:8080"):
            assert (await s.shell.run(f"curl -sS 'http://{host}/'")).stdout.endswith("hello")
        for url, why in {
            "nowhere.test": "its name cannot be resolved",
            "site.test:81": "Connection refused",
            "site.test/garbage": "no proper answer",
            "224.0.0.9": "multicast",
        }.items():
            assert why in (await s.shell.run(f"curl -s http://{url}")).notes[0]


async def test_a_name_is_resolved_once_and_that_address_is_used(s, island):
    fetch = "curl -sf http://fickle.site.test/?fickle"
    assert (await s.shell.run(fetch)).exit_code == 0
    assert "loopback" in (await s.shell.run(fetch)).notes[0]
    assert [request["at"] for request in island.requests("fickle")] == [net.SITE]


async def test_plain_http_keeps_its_bytes_and_goes_to_the_host_that_was_checked(s, island):
    data = hashlib.shake_128().digest(3 << 20)
    await s.files.write("sent", data)
    for options in ("-H 'Host: other.test'", "-H 'Transfer-Encoding: chunked' -U me:secret"):
        posting = f"curl -sS {options} --data-binary @sent http://site.test/echo?a=%20 | cmp sent"
        assert (await s.shell.run(posting)).exit_code == 0
    for request in island.requests("echo"):
        assert (request["path"], request["headers"]["Host"]) == ("/echo?a=%20", "site.test")
        assert not [name for name in request["headers"] if name.lower().startswith("proxy")]
    reused = await s.shell.run("curl -s http://site.test/ http://other.test/ http://site.test/")
    assert (reused.stdout.count("hello"), len(reused.notes)) == (2, 1)


@pytest.mark.parametrize(
    "sent",
    [
        "nonsense\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: site.test\r\n\r\n",
        "GET ftp://site.test/ HTTP/1.0\r\n\r\n",
        "CONNECT site.test HTTP/1.0\r\n\r\n",
        "CONNECT site.test:99999 HTTP/1.0\r\n\r\n",
        "CONNECT 2130706433:80 HTTP/1.0\r\n\r\n",
    ],
)
async def test_a_request_that_is_not_for_a_proxy_gets_a_400(s, sent):
    talk = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; cat >&3; cat <&3"
    assert (await s.shell.run(talk, stdin=sent)).stdout.startswith("HTTP/1.1 400 ")


async def test_the_sessions_own_servers_are_reached_directly(s):
    await s.shell.spawn("python3 -m http.server 8000")
    await eventually(lambda: succeeds(s, "curl -sf localhost:8000 127.0.0.1:8000 --fail-early"))
    assert await notices(s) == []


async def succeeds(s, command):
    return (await s.shell.run(command)).exit_code == 0


async def test_connections_are_bounded_and_end_with_the_session(daemon, island):
    def descriptors():
        return len(os.listdir(f"/proc/{island.pids[daemon]}/fd"))

    async with daemon.session() as neighbour:
        await neighbour.shell.run("true")
        before = descriptors()
        async with daemon.session() as s:
            hold = "curl -sZ --parallel-immediate 'http://site.test/hang?[1-24]'"
            for round in (1, 2):
                holding = await s.shell.spawn(hold)
                await eventually(lambda round=round: len(island.requests("hang")) == 24 * round)
                assert "Limits(connections=)" in (await s.shell.run("curl site.test")).notes[0]
                assert await succeeds(neighbour, "curl -f site.test")
                if round == 1:
                    await holding.kill()
                    await eventually(lambda: descriptors() < before + 12)
        await eventually(lambda: descriptors() <= before + 2)  # the spare's may have been unmade


async def test_pythons_urllib_and_git_work_unchanged(s, island):
    fetch = "import urllib.request as r; print(r.urlopen('https://site.test/').read())"
    trust = {"SSL_CERT_FILE": "cert.pem", "GIT_SSL_CAINFO": "/workspace/cert.pem"}
    assert "hello" in (await s.shell.run(["python3", "-c", fetch], env=trust)).stdout
    make = "git init -q r; cd r; git commit -qm first --allow-empty; git update-server-info"
    await s.shell.run(make)
    await s.files.download("r/.git", island.site / "r.git")
    clone = await s.shell.run("git clone https://site.test/r.git c && git -C c log", env=trust)
    assert "first" in clone.stdout


async def test_the_browser_is_held_to_the_same_policy(s, island):
    (island.site / "page.html").write_text('<title>Page</title><img src="http://other.test/x">')
    browser = s.as_agent().browser
    state = await browser.goto("https://site.test/")
    assert (state.title, state.notes) == ("Outside", ())
    state = await browser.goto("http://site.test/page.html")
    assert state.title == "Page"
    assert "refused other.test:80" in state.notes[0]
    with pytest.raises(capd.PageError, match=r"policy refused other\.test:443"):
        await browser.goto("https://other.test/")
    async with capd.harnesses.attach(s.as_agent(), "browser") as kit:
        told = await kit.call("navigate", {"url": "https://evilsite.test/"})
    assert told.is_error
    assert "policy refused evilsite.test:443" in told.text


async def test_an_app_and_the_daemons_own_proxy(island):
    app = 'App("curl -s http://www.site.test/?app; exec python3 -m http.server 8000", port=8000)'
    upstream = f"http://me:p%40ss@{net.OTHER}:{net.UPSTREAM_PORT}"
    daemon = await island.serve(
        environment(["*.site.test", "198.51.100.192/26"], f"Shell(), {app}"),
        http_proxy=upstream,
        HTTPS_PROXY=upstream,
        no_proxy="six.site.test",
    )
    async with daemon.session() as s:
        await s.files.upload(island.folder / "cert.pem", "cert.pem")
        assert "p%40ss" not in (await s.shell.run("env")).stdout
        (request,) = island.requests("?app")
        assert request["path"] == "http://www.site.test/?app"
        login = base64.b64encode(b"me:p@ss").decode()
        assert request["headers"]["Proxy-Authorization"] == f"Basic {login}"
        for url, answer in {
            "https://only-upstream-knows.site.test/": "hello",
            "http://six.site.test/": "hello",
            "http://evilsite.test/?by-address": "from upstream",
            "https://banned.site.test/": "own proxy answered 403",
            "http://own.site.test/": "own host",
            "http://site.test/": "allows only",
        }.items():
            result = await s.shell.run(f"{CURL} {shlex.quote(url)}")
            assert answer in " ".join([result.stdout, *result.notes])
        assert island.requests("by-address")[0]["path"] == f"http://{net.OTHER}/?by-address"


@pytest.mark.parametrize("level", ["namespaces", pytest.param("landlock", marks=pytest.mark.full)])
async def test_prepare_has_a_policy_of_its_own_at_either_level(island, level):
    if level == "landlock" and os.geteuid() != 0:
        pytest.skip("Only root can run the level landlock.")
    for network, reached in (("closed", []), (LISTED, ["site"]))[level == "namespaces" :]:
        source = environment(network) + PREPARED
        daemon = await island.serve(source, plain=level == "landlock")
        assert (await daemon.manifest()).isolation == level
        async with daemon.session() as s:
            await s.start("fetch")
            assert (await s.shell.run("ls")).stdout == "other\n"
            each = "for host in site other; do curl -Ssfo /dev/null $host.test && echo $host; done"
            result = await s.as_agent().shell.run(each)
            assert result.stdout.split() == reached
            assert "The network policy" in result.notes[0]
            directly = f"curl -s --noproxy '*' --connect-timeout 0.3 {net.SITE}/?directly"
            assert not await succeeds(s, directly)
    assert island.requests("directly") == []


async def test_an_ssh_client_is_told_too(s):
    async with capd.harnesses.attach(s.as_agent(), "ssh") as kit:
        told = await kit.call("bash", {"command": "curl -s https://other.test/"})
    assert "capd: The network policy refused other.test:443" in told.text


@pytest.mark.full
async def test_a_browser_in_a_window_asks_for_nothing_of_its_own(island):
    daemon = await island.serve(environment(LISTED, "Desktop(), Browser(desktop=True)"))
    async with daemon.session() as s:
        assert (await s.browser.goto("http://site.test/")).title == "Outside"
        await s.browser.evaluate("new Promise(done => setTimeout(done, 5000))")
        assert await notices(s) == []


@pytest.mark.full
async def test_pip_apt_and_npm_work_unchanged(s, island):
    build = r"""
    set -e; mkdir -p out w/t-1.dist-info d/DEBIAN package
    echo 'print("from pip")' > w/t.py
    printf 'Metadata-Version: 2.1\nName: t\nVersion: 1\n' > w/t-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' > w/t-1.dist-info/WHEEL
    touch w/t-1.dist-info/RECORD; (cd w; python3 -m zipfile -c ../out/t-1-py3-none-any.whl *)
    printf 'Package: t\nVersion: 1\nArchitecture: all\nDescription: d\n' > d/DEBIAN/control
    mkdir -p d/opt; echo from apt > d/opt/t; dpkg-deb -b d out/t.deb
    { cat d/DEBIAN/control; echo Filename: t.deb; stat -c 'Size: %s' out/t.deb
      echo SHA256: $(sha256sum < out/t.deb | cut -c-64); } > out/Packages
    echo '{"name": "t", "version": "1.0.0"}' > package/package.json
    echo from npm > package/t; tar czf out/t.tgz package
    """
    use = """
    set -e; rm -r out w d package
    pip install -q --cert cert.pem --no-index -f https://site.test/out/ t; python3 -m t
    echo 'deb [trusted=yes] http://site.test/out /' > t.list
    only="-o Dir::Etc::SourceList=$PWD/t.list -o Dir::Etc::SourceParts=-"
    apt-get $only update >&2; apt-get $only install -y t >&2; cat /opt/t
    npm install --no-audit --no-update-notifier --cafile cert.pem https://site.test/out/t.tgz >&2
    cat node_modules/t/t
    """
    built = await s.shell.run(build)
    assert built.exit_code == 0, built.stderr
    await s.files.download("out", island.site / "out")
    result = await s.shell.run(use, timeout=150)
    assert result.stdout == "from pip\nfrom apt\nfrom npm\n", result.stderr
