from decimal import Decimal
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivmf._inputs.grammar import COMMA, PAIR, POINT, Kind, parse

MEANINGS = {
    (-inf, 10): ["<10", "< 10", "<=10", "≤10", "\uff1c\uff11\uff10", "[-inf, 10]"],
    (70, inf): [">70", ">=70", "≥70", "70+", "[70, inf)", "[70, ∞]"],
    (4, 4): ["=4", " 4 ", "4.0", "4e0", "+4", "4.", "0.4E1", "\u00a04"],
    (30, 39): ["30-39", "30–39", "30 to 39", "30 - 39", "[30, 39]", "[30,39]", "30..39", "(30;39]"],
    (-5, -2): ["-5--2", "−5 to −2", "-5..-2"],
    (3.5, 4.5): ["4±0.5", "4 +/- .5"],
    (0.2, 0.4): ["0.3±0.1"],
    (0.001, 0.001): ["1e-3"],
    (0.001, 0.01): ["1e-3-1e-2"],
    (-5, -5): ["-5"],
    (1234.5, 1234.5): ["1,234.5", "1 234.5", "1'234.5"],
}


@pytest.mark.parametrize(("ends", "texts"), MEANINGS.items())
def test_a_cell_means_its_interval(ends, texts):
    cells = parse(texts)
    assert (cells.kind == Kind.VALUE).all()
    assert list(zip(cells.lo, cells.hi, strict=True)) == [ends] * len(texts)


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (Kind.MISSING, ["", " ", "NA", "NaN", "*", "-", "n/a", "#N/A", "?"]),
        (Kind.BELOW, ["BDL", "<LOD", "< loq", "b.d.l."]),
        (Kind.ABOVE, [">ULOQ", "TNTC"]),
        (Kind.UNDETECTED, ["ND", "n.d."]),
        (Kind.BEYOND, ["Undetermined"]),
        (Kind.GARBLED, ["12 mg", "5%", "#DIV/0!", "1e999", "1,5"]),
        (Kind.CODE, ["1O.5", "1:40"]),
        (Kind.DATE, ["2020-01-15", "7/1/18 17:00", "01.07.1997", "10:30:00"]),
        (Kind.TEXT, ["North", "S1", "1" * 500]),
    ],
)
def test_words_are_not_numbers(kind, texts):
    assert parse(texts).kind.tolist() == [kind] * len(texts)


@pytest.mark.parametrize("text", ["10²", "½", "1_000", "0x10", "٣", "4\x005", "4±-1", "--4"])
def test_near_numbers_are_never_read_as_values(text):
    assert parse([text, "1"]).kind[0] >= Kind.GARBLED


def test_a_comma_means_what_the_notation_says():
    ends = [parse(["1,234"], notation) for notation in (POINT, COMMA, PAIR)]
    assert [(c.lo[0], c.hi[0]) for c in ends] == [(1234, 1234), (1.234, 1.234), (1, 234)]


finite = st.floats(allow_nan=False, allow_infinity=False)
RANGES = ["{}-{}", "{} – {}", "{} to {}", "{}..{}", "[{}; {}]", "[{}, {}]"]


@st.composite
def spelled(draw):
    lo, hi = sorted([draw(finite), draw(finite)])
    spell = draw(st.sampled_from([repr, "{:.17g}".format, "{:.16E}".format]))
    return draw(
        st.sampled_from(
            [(form, spell(lo), spell(hi), lo, hi) for form in RANGES]
            + [(form, spell(lo), "", lo, lo) for form in ("{}", " {} ", "={}")]
            + [(form, spell(hi), "", -inf, hi) for form in ("<{}", "<= {}", "≤{}")]
            + [(form, spell(lo), "", lo, inf) for form in (">{}", "≥ {}", "{}+")]
        )
    )


@settings(max_examples=150)
@given(st.lists(spelled(), min_size=1, max_size=8), st.sampled_from([POINT, COMMA, PAIR]))
def test_every_spelling_of_every_float_reads_back_exactly(cases, notation):
    mark = "," if notation == COMMA else "."
    texts = [form.format(a.replace(".", mark), b.replace(".", mark)) for form, a, b, *_ in cases]
    cells = parse(texts, notation)
    assert list(zip(cells.lo, cells.hi, strict=True)) == [case[3:] for case in cases]


@given(st.decimals(-1000, 1000, places=3), st.decimals(0, 100, places=2))
def test_plus_or_minus_is_decimal_arithmetic(mid: Decimal, rad: Decimal):
    cells = parse([f"{mid}±{abs(rad)}"])
    assert (cells.lo[0], cells.hi[0]) == (float(mid - rad), float(mid + rad))


def test_many_distinct_cells_agree_with_python():
    values = np.random.default_rng(0).lognormal(sigma=8, size=70_000).tolist()
    assert parse([f"<{value!r}" for value in values]).hi.tolist() == values


@settings(max_examples=200)
@given(
    st.lists(
        st.from_regex(r"[<>]?=?-{0,2}[0-9]{0,5}[./:]{0,2}[0-9]{0,5}(e-?[0-9])?", fullmatch=True)
    )
)
def test_the_core_and_the_grammar_agree_on_plain_cells(texts):
    by_core, by_grammar = parse([*texts, " " * 8]), parse([f"{text}\t" for text in [*texts, ""]])
    assert np.array_equal(by_core[:3], by_grammar[:3])
