"""What every estimator shares: checked settings, a seed, checkpoints and saving."""

import os
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ivmf._runtime import checkpoint, communicator
from ivmf._runtime.archive import write_archive
from ivmf._runtime.threads import within_quota
from ivmf._runtime.units import power_between, units_of

# Settings that change how a fit is run or shown, but not its result.
_COSMETIC = {"n_jobs", "verbose"}
# What is recorded of the input. Only a DataFrame has names, or units.
FEATURES = ("n_features_in_", "feature_names_in_", "_units")


class EstimatorMixin:
    """What the models add to scikit-learn's `BaseEstimator`.

    `_stored` names the fitted attributes that `save` writes, beside the number and names of the
    features. They are the file format: arrays, scalars, containers, and the dataclasses that
    ivmf/io/schema.py lists.
    """

    _stored: ClassVar[tuple[str, ...]] = ()
    _units: dict[Any, str]
    fit: Callable[..., Any]
    get_params: Callable[[], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A checkpoint must end with its fit, or a later loop would resume from it.
        if "fit" in vars(cls):
            cls.fit = checkpoint.fitting()(cls.fit)
        for name in {"fit", "transform", "inverse_transform", "score"} & vars(cls).keys():
            setattr(cls, name, within_quota()(vars(cls)[name]))

    def _check_features(self, X: Any, shape: tuple[int, ...], *, reset: bool) -> None:
        """Record, or compare with the record, the number of columns and a DataFrame's names."""
        if not reset:
            self._check_units(X)
        elif units := units_of(X):
            self._units = units
        else:
            vars(self).pop("_units", None)
        names = None if reset else getattr(self, "feature_names_in_", None)
        is_table = isinstance(X, pd.DataFrame)
        if is_table and names is not None and X.columns.equals(pd.Index(names, dtype=object)):
            return  # scikit-learn takes ten times as long to find that.
        stand_in = X if hasattr(X, "columns") else np.empty((0, shape[1]))
        validate_data(self, stand_in, reset=reset, skip_check_array=True)

    @property
    def units_(self) -> dict[Any, str]:
        """The unit of each column that had one in the fitted frame's ``attrs["units"]``."""
        check_is_fitted(self)
        return dict(getattr(self, "_units", {}))

    def _check_units(self, X: Any) -> None:
        """Refuse new rows in other units than the fit's."""
        fitted = getattr(self, "_units", {})
        for label, unit in units_of(X).items():
            if (power := power_between(unit, fitted.get(label, unit))) != 0:
                by = f", by multiplying by {10.0**power:g}" if power else ""
                raise ValueError(
                    f"column {label!r} is in {unit}, but the model was fitted in {fitted[label]}: "
                    f"convert its values and limits{by}, and give them that unit"
                )

    def _check_number(self, name: str, least: float, *, integer: bool = False) -> None:
        value = getattr(self, name)
        kind, noun = (Integral, "an integer") if integer else (Real, "a number")
        if not isinstance(value, kind) or not least <= float(value) < np.inf:
            raise ValueError(f"{name} must be {noun} of at least {least:g}, not {value!r}")

    def _check_choice(self, name: str, choices: Iterable[Any]) -> None:
        value, allowed = getattr(self, name), list(choices)
        if value not in allowed:
            raise ValueError(
                f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}"
            )

    def _begin_fit(self, *data: NDArray[Any]) -> int:
        """Claim the checkpoint, if any, for `data` and its columns' names. Return the seed."""
        random = check_random_state(getattr(self, "random_state", 0))
        seed = communicator.current().broadcast(int(random.randint(2**63, dtype=np.int64)))
        if saver := checkpoint.current():
            settings = {k: v for k, v in self._settings().items() if k not in _COSMETIC}
            names = np.asarray(getattr(self, "feature_names_in_", None))
            return saver.claim({"the model": type(self).__name__} | settings, [*data, names], seed)
        return seed

    def _settings(self) -> dict[str, Any]:
        """Return the parameters. A random generator has been used up, and is left out."""
        settings: dict[str, Any] = self.get_params()
        for name, value in settings.items():
            if isinstance(value, np.random.RandomState):
                settings[name] = None
        return settings

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in self._stored)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, atomically, to a ``.npz`` file that `ivmf.load` opens.

        Parameters
        ----------
        path : path
            The file's whole name.

        Examples
        --------
        >>> import tempfile, ivmf
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ivmf.ISVD(1).fit([[1, 2], [2, 4]]).save(f"{folder}/model.npz")
        ...     ivmf.load(f"{folder}/model.npz")
        ISVD(n_components=1)
        """
        check_is_fitted(self)
        self._write(path)

    def _write(self, path: str | os.PathLike[str], **instead: Any) -> None:
        """Write the settings and the stored attributes, or what is given `instead` of some."""
        names = (*self._stored, *FEATURES)
        fitted = {name: getattr(self, name) for name in names if hasattr(self, name)} | instead
        content = {"model": type(self).__name__, "settings": self._settings(), "fitted": fitted}
        write_archive(path, "model", content)
