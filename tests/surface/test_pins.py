"""Today's surface is the pinned one."""

import pytest

from tests.surface.pinning import SURFACES, difference, pin_of


@pytest.mark.parametrize("surface", SURFACES)
def test_the_surface_is_as_pinned(surface):
    pin = pin_of(surface)
    if changes := difference(pin.read_text().splitlines(), list(SURFACES[surface]())):
        pytest.fail(f"The surface differs from pins/{pin.name}.\n{changes}", pytrace=False)


@pytest.mark.parametrize(
    ("new", "breaks"),
    [
        ("f(a, b=1, *, c=2, d=3) -> int", False),
        ("f(a, b=1, d=3, *, c=2) -> int", False),
        ("f(a, b=1, *, c=2, d) -> int", True),
        ("f(a, d=3, b=1, *, c=2) -> int", True),
        ("f(a, *, b=1, c=2) -> int", True),
        ("f(a, b=0, *, c=2) -> int", True),
        ("f(a, b=1, *, c=2) -> str", True),
        ("await f(a, b=1, *, c=2) -> int", True),
        ("g(a, b=1, *, c=2) -> int", True),
    ],
)
def test_only_an_optional_parameter_more_is_no_break(new, breaks):
    changes = difference(["f(a, b=1, *, c=2) -> int"], [new])
    assert ("BREAK" in changes) == breaks
    assert f"+ {new}" in changes
