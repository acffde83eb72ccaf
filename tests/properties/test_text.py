"""What people and models type: addresses, tokens, hosts, keys and patches."""

import difflib
import string

from hypothesis import example
from hypothesis import strategies as st

from capd.capabilities.screen import keys
from capd.core import json_text
from capd.core.address import Address
from capd.core.network import NetworkPolicy, parse_host
from capd.core.tokens import checked_token, given_token
from capd.harnesses.native import patches
from tests.properties.support import ANY_TEXT, JSON, given, or_refused, soup

NAMES = st.lists(st.text("abz-", min_size=1, max_size=4), min_size=1, max_size=3).map(".".join)
PORTS = st.integers(1, 65535)
TOKENS = st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1, max_size=40)
LINES = st.lists(st.text(" \t+-@*é", max_size=4), min_size=1, max_size=8)


@given(soup("grpc://", "grpcs://", "unix:", "/", "[::1]", "host", ":", ":80", ":99999", " "))
@example("unix:/a\0b")
@example("unix:/\ud800")
@example("unix:a /")
def test_any_address_is_refused_or_can_be_dialled(text):
    with or_refused():
        address = Address.parse(text)
        assert b"\0" not in address.target.encode()
        assert Address.parse(address.url).target == address.target.rstrip()


@given(NAMES | st.ip_addresses(v=6).map("[{}]".format), PORTS, st.booleans())
def test_an_address_survives_its_url(host, port, secure):
    address = Address(host, port, secure=secure)
    assert Address.parse(address.url) == address


@given(ANY_TEXT | TOKENS)
def test_any_token_is_refused_or_fits_a_header(text):
    with or_refused():
        assert set(checked_token(text)) <= set(string.printable) - set(string.whitespace)


@given(
    TOKENS,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "\n", "\r\n", " \n\n"]),
    st.binary(max_size=8),
)
def test_a_token_file_reads_the_same_however_it_was_saved(tmp_path, token, encoding, end, noise):
    file = tmp_path / "token"
    file.write_bytes((token + end).encode(encoding))
    assert given_token(file) == token
    file.write_bytes(noise)
    with or_refused():
        assert given_token(file)


@given(soup("a", ".", "A", "xn--", "ß", "1", "0x", "::", ":ffff:", "1.2.3.4", "%", "\u3002"))
def test_a_host_has_one_spelling(text):
    if (host := parse_host(text)) is not None:
        assert parse_host(str(host)) == host


@given(NAMES, NAMES, PORTS, PORTS)
def test_a_rule_covers_its_own_names_and_port_alone(domain, label, port, other):
    policy = NetworkPolicy.of([f"*.{domain}:{port}"])
    assert policy.allows(f"{label}.{domain}", other) == (other == port)
    assert policy.allows(f"{label}.{domain}", port)
    assert not policy.allows(f"q{domain}", port)
    assert not policy.allows(f"{label}.{domain}.q", port)


@given(JSON, soup("{", "}", "[", '"', ":", "NaN", "1e999", "\\ud800", ",", "1"))
def test_json_survives_and_any_text_is_read_or_refused(value, text):
    assert json_text.loads(json_text.dumps(value, "It"), "It") == value
    with or_refused():
        assert isinstance(json_text.loads_object(text, "It"), dict)


@given(
    soup("ctrl", "+", " ", "shift", "A", "U", "D800", "FFFFF", "eacute", "Greek_", "page ", "up")
)
def test_any_keys_are_refused_or_press_each_place_once(text):
    with or_refused():
        chords = keys.parse(text)
        assert chords
        for chord in chords:
            assert 0 < len(chord) == len({key.place for key in chord})
            assert all(0 < key.keysym < 1 << 29 for key in chord)


@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["Control", "Alt", "Meta"]), unique=True),
            st.sampled_from([*"az09-=/é", "Enter", "F5", "PageDown", "ArrowLeft"]),
        ).map(lambda chord: [*chord[0], chord[1]]),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["+", " + "]),
)
def test_chords_survive_being_written(chords, plus):
    parsed = keys.parse(" ".join(plus.join(chord) for chord in chords))
    assert [[key.name for key in chord] for chord in parsed] == chords


@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]))
def test_a_diff_of_two_files_makes_one_from_the_other(old, new, end):
    def file(lines, end=end):
        return "".join(line + end for line in lines).encode()

    assert patches.created(file(f"+{line}" for line in new)) == file(new, "\n")
    if old != new:
        rows = [row[0] + row[2:] for row in difflib.ndiff(old, new) if row[0] != "?"]
        assert patches.applied(file(old), file(["@@", *rows])) == file(new)


@given(
    soup(b"a", b"\n", b"a\n", b"\r\n", b" "),
    soup(b"\n@@", b"\n@@ a", b"\n-a", b"\n+b", b"\n a", b"\n", b"\n*** End of File"),
)
def test_any_patch_is_applied_or_refused(data, diff):
    with or_refused():
        assert patches.applied(data, diff).count(b"\n") <= data.count(b"\n") + diff.count(b"+") + 1
    with or_refused():
        assert len(patches.created(diff)) <= len(diff) + 1
