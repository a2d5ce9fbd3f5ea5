"""Plots of decompositions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Circle, Patch

from ivmf.decomposition.interval_operator import IntervalOperator
from ivmf.decomposition.preparation import prepare
from ivmf.decomposition.spectra import Spectra
from ivmf.interval import as_matrix
from ivmf.linalg import align, singular_value_bounds
from ivmf.plot import canvas
from ivmf.plot.canvas import BLUE, GREY, MOST_NAMES

_MOST_RECTANGLES = 2000


def scores(
    model: Any,
    X: Any,
    *,
    classes: Iterable[Any] | None = None,
    labels: Iterable[Any] | None = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw each row of `X` as the rectangle that encloses its scores on two components.

    Parameters
    ----------
    model : fitted IntervalPCA, ISVD or IntervalNMF
        The weights of `IntervalNMF` are points.
    X : IntervalArray, array or DataFrame of shape (n_rows, n_features)
        Every row has a dot at its centre. Past 2,000 rows, a sample of that many has rectangles.
    classes : iterable of length n_rows, optional
        Colours the rows. Past seven classes, the rarest share grey.
    labels : iterable of length n_rows, optional
        By default a DataFrame's index, if it has at most 40 rows. Past 40, the outermost are named.
    components : pair of int, default=(0, 1)
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> X = ivmf.datasets.make_uniform(6, 4, random_state=0)
    >>> scores(ivmf.IntervalPCA().fit(X), X, classes="aaabbb")
    <Axes: xlabel='Component 1 (...%)', ylabel='Component 2 (...%)'>
    """
    _check_model(model)
    project = getattr(model, "transform_interval", model.transform)
    boxes = as_matrix(project(X))[:, canvas.check_pair(components, len(model.components_))]
    n_rows, centres = len(boxes), boxes.mid
    if labels is None and hasattr(X, "iloc") and 0 < n_rows <= MOST_NAMES:
        labels = X.index
    names = canvas.one_each("labels", labels, n_rows)
    groups = canvas.one_each("classes", classes, n_rows)

    ax = _plane(ax, model, components)
    colours = canvas.colour_classes(ax, groups, n_rows)
    # Shuffled, so that no class buries the others. The more there are, the fainter each is.
    order = np.random.default_rng(0).permutation(n_rows)
    shown = order[:_MOST_RECTANGLES]
    ink = min(1, 20 / max(len(shown), 1))
    rectangles = PolyCollection(
        canvas.rectangles(boxes.lo[shown], boxes.hi[shown]),
        facecolors=to_rgba_array(colours[shown], 0.1 * ink if ink > 0.1 else 0),
        edgecolors=to_rgba_array(colours[shown], 0.8 * ink**0.6),
        linewidths=0.8,
    )
    ax.add_collection(rectangles)
    x, y = centres[order].T
    ax.scatter(x, y, s=4 + 8 * ink, c=colours[order], linewidths=0, rasterized=n_rows > 10**4)
    if names:
        canvas.name_points(ax, centres, names)
    return ax


def loadings(
    model: Any,
    *,
    labels: Iterable[Any] | None = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw each column as a ray in the plane of two components.

    Parameters
    ----------
    model : fitted IntervalPCA, ISVD or IntervalNMF
        For `IntervalPCA` the rays are correlations, inside the unit circle. For the others they
        are the entries of ``components_``: for `ISVD`, the orthonormal basis W, and not ``V``.
    labels : iterable of length n_features, optional
        By default the fitted columns' names or positions. Past 40, the outermost are named.
    components : pair of int, default=(0, 1)
    ax : Axes, optional

    Examples
    --------
    >>> import ivmf
    >>> loadings(ivmf.ISVD().fit(ivmf.datasets.make_uniform(6, 3, random_state=0)), labels="xyz")
    <Axes: title=..., xlabel='Axis 1 of W', ylabel='Axis 2 of W'>
    """
    _check_model(model)
    tips = getattr(model, "loadings_", model.components_.T)
    tips = tips[:, canvas.check_pair(components, tips.shape[1])]
    fitted = getattr(model, "feature_names_in_", range(len(tips)))
    names = canvas.one_each("labels", labels, len(tips)) or list(fitted)
    ax = _plane(ax, model, components)
    if hasattr(model, "loadings_"):
        ax.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linewidth=0.8))
    ink = min(1, MOST_NAMES / len(tips))
    rays = list(np.stack([0 * tips, tips], axis=1))
    ax.add_collection(LineCollection(rays, colors=BLUE, linewidths=1, alpha=0.7 * ink))
    ax.scatter(tips[:, 0], tips[:, 1], s=4 + 10 * ink, color=BLUE, linewidths=0)
    ax.margins(0.15)
    ax.locator_params(nbins=6)
    ax.set_aspect("equal", adjustable="datalim")
    canvas.name_points(ax, tips, names)
    return ax


def scree(X: Any, rank: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the midpoint's singular values, and the bounds for every matrix inside `X`.

    Parameters
    ----------
    X : IntervalArray, array or DataFrame
        Finite cells.
    rank : int, optional
        How many to draw: by default 20, or as many as there are.
    ax : Axes, optional

    Examples
    --------
    >>> scree([[[3, 4], [0, 0]], [[0, 0], [1, 2]]])
    <Axes: xlabel='Component', ylabel='Singular value'>
    """
    spectra = _spectra(X, rank)
    rank, bounds = spectra.max_rank, singular_value_bounds(X)[: spectra.max_rank]
    numbers = np.arange(1, rank + 1)
    ax = canvas.prepare(ax, "Component", "Singular value")
    colours = np.where(bounds.lo > 0, BLUE, GREY)
    ax.bar(numbers, bounds.width, 0.6, bounds.lo, color=colours.tolist(), alpha=0.45)
    values = spectra.of_midpoint.S.mid * spectra.X.unit
    handles = {
        "midpoint": ax.plot(numbers, values, "o-", color="black", markersize=3, linewidth=1)[0],
        "bounds above zero": Patch(color=BLUE, alpha=0.45),
        "bounds that reach zero": Patch(color=GREY, alpha=0.45),
    }
    ax.set(xlim=(0.4, rank + 0.6), ylim=(0, 1.05 * bounds.hi[0] or 1))
    canvas.name_ticks(ax.xaxis)
    canvas.legend(ax, list(handles.values()), handles)
    return ax


def alignment(
    X: Any, rank: int | None = None, *, method: str = "optimal", ax: Axes | None = None
) -> Axes:
    """Draw how well the singular vectors of the two ends of `X` agree, before and after alignment.

    Parameters
    ----------
    X : IntervalArray, array or DataFrame
        Finite cells.
    rank : int, optional
        How many vectors to align: by default 20, or as many as there are.
    method : {"optimal", "stable", "greedy"}, default="optimal"
        As in :func:`ivmf.linalg.align`.
    ax : Axes, optional

    Examples
    --------
    >>> alignment([[[2, 3], [0, 0]], [[0, 0], [1, 4]]])
    <Axes: xlabel='Component', ylabel='|Cosine| between lower and upper vector'>
    """
    spectra = _spectra(X, rank)
    V_lo, V_hi = spectra.of_ends.V
    cosines, order = np.abs(V_hi.T @ V_lo), align(V_lo, V_hi, method)[0]
    before, after, numbers = np.diag(cosines), np.diag(cosines[:, order]), np.arange(len(order)) + 1
    ax = canvas.prepare(ax, "Component", "|Cosine| between lower and upper vector")
    ax.vlines(numbers, before, after, color=GREY, linewidth=1)
    handles = ax.plot(numbers, before, "o", color=GREY, markerfacecolor="white", markersize=8)
    handles += ax.plot(numbers, after, "o", color=BLUE, markersize=5)
    ax.set_ylim(-0.03, 1.03)
    canvas.name_ticks(ax.xaxis)
    canvas.legend(ax, handles, [f"before, mean {before.mean():.2f}", f"after, {after.mean():.2f}"])
    return ax


def _spectra(X: Any, rank: int | None) -> Spectra:
    matrix = IntervalOperator.of(X)
    matrix, rank, _ = prepare(matrix, min(20, *matrix.shape) if rank is None else rank, "rank")
    return Spectra(matrix, rank)


def _check_model(model: Any) -> None:
    if not hasattr(model, "components_"):
        raise TypeError(
            "model must be a fitted ISVD, IntervalPCA or IntervalNMF, such as ISVD(2).fit(X); "
            f"this {type(model).__name__} has no components_"
        )


def _plane(ax: Axes | None, model: Any, components: tuple[int, int]) -> Axes:
    if hasattr(model, "decomposition_"):  # whose own components, the columns of V, are oblique
        ax = canvas.prepare(ax, *(f"Axis {k + 1} of W" for k in components))
        ax.set_title("W is the orthonormal basis nearest to V", fontsize="medium")
        return ax
    shares = getattr(model, "explained_variance_ratio_", None)
    titles = [
        f"Component {k + 1}" + ("" if shares is None else f" ({shares[k]:.1%})") for k in components
    ]
    return canvas.prepare(ax, *titles)
