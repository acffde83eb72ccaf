import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capd
from capd.capabilities import Shell
from capd.core.network import NetworkPolicy, never_reachable, parse_host
from tests.support import run_cli, write_env

LIST = ["Example.org.", "*.docs.test", "git.test:22", "10.0.0.0/8", "[fd00::1]:80", "bücher.test"]


@pytest.mark.parametrize(
    ("host", "port", "allowed"),
    [
        ("EXAMPLE.org.", 1, True),
        ("www.example.org", 80, False),
        ("notexample.org", 80, False),
        ("a.b.docs.test", 80, True),
        ("docs.test", 80, False),
        ("mydocs.test", 80, False),
        ("git.test", 22, True),
        ("git.test", 443, False),
        ("10.9.9.9", 5, True),
        ("::ffff:10.9.9.9", 5, True),
        ("11.0.0.1", 5, False),
        ("fd00:0::1", 80, True),
        ("fd00::1", 81, False),
        ("xn--bcher-kva.test", 80, True),
    ],
)
def test_what_a_list_covers(host, port, allowed):
    assert NetworkPolicy.of(LIST).allows(parse_host(host), port) is allowed


@pytest.mark.parametrize(
    ("network", "hint"),
    [
        ("example.org", "a list of hosts"),
        (True, "a list of hosts"),
        (["https://example.org/x"], "no scheme or path"),
        ([""], "no scheme or path"),
        (["*example.org"], "no scheme or path"),
        (["*"], 'network="open"'),
        ([80], "as text"),
        (["example.org:99999"], "1 to 65535"),
        (["10.0.0.1/8"], "write 10.0.0.0/8"),
        (["localhost:8000"], "its own localhost"),
        (["127.0.0.1"], "loopback"),
        (["169.254.0.0/16"], "link-local"),
    ],
)
def test_a_wrong_policy_says_what_to_write(network, hint):
    with pytest.raises(capd.InvalidArgument, match=hint):
        capd.Environment("wrong", [Shell()], network=network)


def test_an_empty_list_is_a_closed_network():
    assert NetworkPolicy.of([]) == NetworkPolicy.of("closed")


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("af01.:*[]/-%x ü", max_size=12) | st.ip_addresses().map(str))
def test_an_entry_is_refused_or_survives_the_manifest(entry):
    try:
        policy = NetworkPolicy.of([entry])
    except capd.InvalidArgument:
        return
    assert NetworkPolicy.of(policy.value) == policy


@pytest.mark.parametrize("inner", ["127.0.0.2", "169.254.7.7", "0.0.0.0", "224.0.0.9"])
def test_no_spelling_hides_an_address_that_is_never_reached(inner):
    number = int(ipaddress.ip_address(inner))
    embedded = [f"{prefix}{inner}" for prefix in ("", "::ffff:", "::", "64:ff9b::", "::ffff:0:")]
    for text in (*embedded, f"2002:{number >> 16:x}:{number & 0xFFFF:x}::1"):
        assert never_reachable(parse_host(text)), text
    assert parse_host(str(number)) is parse_host(hex(number)) is None


def test_a_list_is_refused_where_it_cannot_be_kept(tmp_path):
    source = """
        import capd
        from capd.capabilities import Shell
        env = capd.Environment("listed", [Shell()], network=["site.test"])
    """
    result = run_cli("serve", write_env(tmp_path, source), "--unisolated", timeout=60)
    assert result.returncode != 0
    assert "cannot be held to a list of hosts" in result.stderr
