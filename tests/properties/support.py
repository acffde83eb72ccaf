"""Seeded, quick property tests for the parsers and codecs that are ours."""

import contextlib
import itertools
import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import given as _given
from hypothesis import strategies as st

import capd

_QUICK = settings(
    max_examples=int(os.environ.get("PROPERTY_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)

ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=12)  # lone surrogates too
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3)
    ),
    max_leaves=5,
)


def given(*strategies):
    return lambda test: _QUICK(_given(*strategies)(test))


def soup(*pieces):
    """Text or bytes made of a grammar's own pieces, which gets further than noise does."""
    noise = ANY_TEXT if isinstance(pieces[0], str) else st.binary(max_size=4)
    piece = st.one_of(st.sampled_from(pieces), st.sampled_from(pieces[::-1]), noise)
    return st.lists(piece, max_size=10).map(pieces[0][:0].join)


def pieces(data, cuts):
    places = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in itertools.pairwise(places)]


CUTS = st.lists(st.integers(0, 1 << 16), max_size=6)


def or_refused():
    """Any input gives a value or a `capd.Error`."""
    return contextlib.suppress(capd.Error)
