"""Effects that rest on one sample or subject, such as the only one at a very high dose.

The fit passes through such a sample wherever it lies, so no residual can show that it is an
outlier, and the robust tests of sandwich.py cannot help. The finding must hold without it too.
"""

import numpy as np

from ivmf.analysis.regression.likelihood import Effects, Regression

# The fit follows more than this share of such a sample's error, which leaves little as a residual.
_HIGH_LEVERAGE = 0.75


def confirm_without_one(fit: Regression, effects: Effects, level: float) -> dict[str, int]:
    """Weaken those `effects` in place. Return their names, each with a row that it rests on."""
    units = fit.subjects.codes if fit.subjects else np.arange(len(fit.basis))
    found = {}
    for k, hypothesis in enumerate(fit.hypotheses):
        parts = fit.basis @ hypothesis.contrasts[0]
        shares = np.bincount(units, parts**2)  # of the estimate's variance
        if hypothesis.is_joint or shares.max() <= 0.5:
            continue
        own = units == shares.argmax()
        leverage = np.sum((parts[own] @ fit.basis[own]) ** 2) / shares.max()
        # A leverage of 1 is that of a class's only sample. To test the class is to test the sample.
        if leverage > _HIGH_LEVERAGE and not np.isclose(leverage, 1, rtol=1e-9):
            others = Regression(fit.outcomes.without(own), fit.basis, fit.subjects, [hypothesis])
            effects[:, [k]] = others.confirmed(effects[:, [k]], level)
            found[hypothesis.name] = int(own.argmax())
    return found
