import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capd
from capd.graders import exact, numeric


@pytest.mark.parametrize(
    "answer",
    [
        *("I make it (12).", "12", "12.", "12.0", "+12", "012", "1.2e1", "24/2", "**12**", "$12"),
        *(
            "12cm",
            "x = 12, I think",
            "Not 11 but 12",
            "- 12",
            "10-12",
            "答案是12。",
            "\uff11\uff12",
        ),
        *(r"\boxed{12} after 3 tries", r"\boxed{\frac{24}{2}}", "Well...12", "So--12"),
        *("__12__", r"\boxed{12^\circ}", r"12^{\circ}"),
    ],
)
def test_the_number_is_found_however_it_is_written(answer):
    assert numeric(answer, 12) == 1


@pytest.mark.parametrize(
    "answer",
    [
        *("312", "-12", "12.5", "120", "0.12", ".12", "1/12", "12/5", "12,000", "12e3", "v12"),
        *("\u221212", "-$12", "-(12)", "1.2.12", "3,12", "12,5", "2^12", "12^2", "12²", "2^{12}"),
        *("12 or 13", "", "twelve", "nan", "12/0", "1e99999999999999999999", "12.0000001"),
        *("negative 12", "Minus 12", "1 012", r"1\,012", "1'012", "√12", r"\boxed{\sqrt{12}}"),
        pytest.param("9" * 200_000, id="long"),
        pytest.param("\\boxed{" * 20_000 + "1," * 50_000, id="open"),
    ],
)
def test_another_number_does_not_match(answer):
    assert numeric(answer, 12) == 0


def test_tolerances_are_exact_and_only_a_fraction_gets_one_unasked():
    assert numeric("1,234,567.50", 1234567.5) == numeric("0.3", 0.1 + 0.2) == 1
    assert numeric("0.8", r"\(\frac{4}{5}\)") == numeric("3.15", 3.14, tolerance=0.01) == 1
    assert numeric(r"1\,200", 1200) == numeric("1\u202f200", 1200) == numeric(r"\frac12", 0.5) == 1
    assert numeric("101", 100, relative=0.01) == 1
    assert numeric("102", 100, relative=0.01) == numeric(str(10**30 + 1), 10**30) == 0
    for wrong in ({"expected": "many"}, {"expected": 1, "tolerance": -1}):
        with pytest.raises(capd.InvalidArgument):
            numeric("1", **wrong)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text("0123456789-+.,/e$ \\boxedfrac{}٣²"), st.floats(allow_nan=False, allow_infinity=False)
)
def test_no_answer_raises_and_every_number_matches_itself(noise, number):
    assert numeric(noise, number) in (0, 1)
    assert numeric(f"It is {number}.", number) == 1


def test_exact_forgives_only_outer_space_and_unicode_forms():
    assert exact(" cafe\u0301\n", "caf\u00e9") == exact("5\n", 5) == 1
    assert exact("Paris", "paris") == exact("Paris.", "Paris") == 0
    assert exact("Paris", "paris", ignore_case=True) == 1
