"""The cases of ITF1788, the test suite of the interval standard, which have no empty set."""

import operator

import numpy as np
import pandas as pd
import pytest

from ivmf import IntervalArray

# The standard asks for the tightest result of the first group, and we promise it.
TIGHTEST = {
    "abs": abs,
    "add": operator.add,
    "div": operator.truediv,
    "max": np.maximum,
    "min": np.minimum,
    "mul": operator.mul,
    "neg": operator.neg,
    "recip": np.reciprocal,
    "sqr": np.square,
    "sqrt": np.sqrt,
    "sub": operator.sub,
}
NEARLY_TIGHTEST = {"exp": np.exp, "log": np.log, "pown": operator.pow}


@pytest.fixture(scope="module")
def cases(data):
    table = pd.read_csv(data / "ieee-1788" / "cases.csv", dtype=str, keep_default_na=False)
    assert set(table["op"]) == {*TIGHTEST, *NEARLY_TIGHTEST}
    return table


def interval(lo, hi):
    return IntervalArray(float.fromhex(lo), float.fromhex(hi))


def test_every_case_is_enclosed_as_tightly_as_promised(cases, kernel):
    for case in cases.itertuples():
        operands = [interval(case.a_lo, case.a_hi)]
        operands += [interval(case.b_lo, case.b_hi)] if case.b_lo else []
        operands += [int(case.n)] if case.n else []
        ours = (TIGHTEST | NEARLY_TIGHTEST)[case.op](*operands)
        wanted = interval(case.want_lo, case.want_hi)
        assert ours.contains(wanted), case
        if case.op in TIGHTEST:
            assert ours == wanted, case
        else:
            np.testing.assert_allclose(
                ours.to_numpy(), wanted.to_numpy(), rtol=3e-15, atol=1e-307, err_msg=str(case)
            )
