import io
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal

from ivmf import (
    ISVD,
    BayesianImputer,
    IntervalArray,
    IntervalNMF,
    IntervalPCA,
    Observations,
    analysis,
    isvd,
    plot,
)
from ivmf.analysis.imputations import Imputations
from ivmf.datasets import make_laboratory, make_uniform
from ivmf.linalg import singular_value_bounds

X = make_uniform(6, 4, random_state=0)
PCA = IntervalPCA(3).fit(X)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("draw", "arguments"),
    [
        (plot.scores, (ISVD().fit(X), X)),
        (plot.scores, (IntervalNMF(random_state=0).fit(X), X)),
        (plot.loadings, (IntervalNMF(random_state=0).fit(X),)),
        (plot.scree, (np.zeros((2, 2)),)),
        (plot.alignment, (X,)),
        (plot.cells, ([[np.nan]],)),
        (plot.estimates, ([1], IntervalArray([-np.inf], [np.inf]))),
        (plot.convergence, (SimpleNamespace(loss_history_=[0.0]),)),
    ],
)
def test_a_plot_draws_on_the_axes_given_and_opens_no_figure(draw, arguments):
    ax = pyplot.subplots()[1]
    assert render(draw(*arguments, ax=ax)) is ax
    assert ax.has_data()
    assert len(pyplot.get_fignums()) == 1


def test_rectangles_are_the_enclosing_scores_in_their_class_colours():
    classes = np.array(list("abaabb"))
    ax = plot.scores(PCA, X, classes=classes, components=(2, 0))
    boxes, rectangles = PCA.transform_interval(X)[:, [2, 0]], ax.collections[0]
    colours = dict(zip(legend(ax), ax.get_legend().get_patches(), strict=True))
    assert len(rectangles.get_paths()) == 6
    for path, colour in zip(rectangles.get_paths(), rectangles.get_edgecolor(), strict=True):
        (row,) = np.flatnonzero((boxes.lo == path.vertices.min(axis=0)).all(axis=1))
        assert_array_equal(path.vertices.max(axis=0), boxes.hi[row])
        assert tuple(colour[:3]) == to_rgb(colours[classes[row]].get_facecolor())


def test_many_rows_get_a_short_legend_and_names_that_do_not_collide():
    many = make_uniform(3000, 4, random_state=0)
    names = [f"row {i}" for i in range(3000)]
    ax = render(plot.scores(PCA, many, classes=np.arange(3000) % 50, labels=names))
    assert legend(ax) == [*"0123456", "other"]
    assert 3 < len(ax.texts) <= 12
    assert not any(a.overlaps(b) for a, b in combinations([t.get_tightbbox() for t in ax.texts], 2))


def test_loadings_end_at_the_correlations():
    tips = plot.loadings(PCA).collections[1].get_offsets()
    assert_allclose(tips, np.corrcoef(X.mid.T, PCA.transform(X).T)[:4, 4:6])


def test_scree_shows_the_midpoints_values_inside_the_bounds():
    ax, bounds = plot.scree(X, 3), singular_value_bounds(X)[:3]
    assert_allclose(ax.lines[0].get_ydata(), np.linalg.svd(X.mid, compute_uv=False)[:3])
    assert_allclose([bar.get_bbox().intervaly for bar in ax.patches], bounds.to_numpy())


def test_alignment_shows_swapped_vectors_being_matched():
    before, after = plot.alignment(IntervalArray(np.diag([2, 1]), np.diag([3, 4]))).lines
    assert_allclose([before.get_ydata(), after.get_ydata()], [[0, 0], [1, 1]], atol=1e-12)


def test_each_cell_has_the_colour_of_its_kind():
    ax = plot.cells(
        IntervalArray([[1, 1, 1], [np.nan, np.nan, 5]], [[1, 2, np.inf], [3, np.nan, 5]])
    )
    assert legend(ax) == ["measured: 2", "ranged: 1", "bounded: 2", "missing: 1"]
    colours = np.array([patch.get_facecolor()[:3] for patch in ax.get_legend().get_patches()])
    assert_allclose(ax.images[0].get_array(), colours[[[0, 1, 2], [2, 3, 0]]])


def test_a_huge_sparse_matrix_is_mapped_without_being_made_dense():
    last = 2**31 - 2
    ax = render(plot.cells(Observations.from_positions([0, last], [0, last], [1, 2])))
    image = ax.images[0].get_array()
    assert np.argwhere((image != image[0, 1]).any(axis=2)).tolist() == [[0, 0], [299, 299]]


def test_estimates_are_sorted_and_an_open_end_runs_to_the_edge():
    intervals = ([2, 0], [np.inf, 2])
    ax = plot.estimates([3, 1], intervals, truth=[4, 3], labels=["high", "low"])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["low", "high"]
    ends = [segment[:, 1] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, [[0, 2], [2, ax.get_ylim()[1]]])
    assert "truth, 50% inside" in legend(ax)


@pytest.mark.parametrize(("losses", "scale"), [([9, 0.1], "log"), ([9, 8], "linear")])
def test_convergence_shows_each_steps_loss(losses, scale):
    ax = plot.convergence(SimpleNamespace(loss_history_=losses))
    assert ax.lines[0].get_xydata().tolist() == [[1, losses[0]], [2, losses[1]]]
    assert ax.get_yscale() == scale


def test_dollars_in_names_are_not_mathematics():
    names = [rf"_$\oops{i}$" for i in range(6)]  # as mathtext, these would fail to render
    table = X.to_frame(index=names, columns=names[:4])
    model = IntervalPCA().fit(table)
    ax = render(plot.scores(model, table, classes=names))
    assert legend(ax) == names
    assert {text.get_text() for text in ax.texts} == set(names)
    assert {text.get_text() for text in render(plot.loadings(model)).texts} == set(names[:4])
    assert [tick.get_text() for tick in render(plot.cells(table)).get_yticklabels()] == names


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.scores(PCA, X, classes="ab"), "classes must have 6 entries"),
        (lambda: plot.loadings(IntervalPCA(1).fit(X)), "the model has 1 component"),
        (lambda: plot.scree(X, 5), "rank must be an integer from 1 to 4"),
        (lambda: plot.estimates([1, 2], IntervalArray([1])), "intervals must have the shape"),
        (lambda: plot.convergence(PCA), "IntervalPCA has no loss_history_"),
    ],
)
def test_bad_arguments_are_named_before_a_figure_opens(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not pyplot.get_fignums()


def test_the_axes_of_an_isvd_are_not_named_like_the_columns_of_v():
    model = ISVD().fit(X)
    for ax in (plot.loadings(model), plot.scores(model, X)):
        assert (ax.get_xlabel(), "nearest to V" in ax.get_title()) == ("Axis 1 of W", True)


@pytest.mark.parametrize("model", [isvd(X, 2), ISVD()])
def test_anything_but_a_fitted_model_is_refused_with_the_remedy(model):
    for draw in (plot.loadings, lambda model: plot.scores(model, X)):
        with pytest.raises(TypeError, match=r"such as ISVD\(2\).fit\(X\)"):
            draw(model)


@pytest.fixture(scope="module")
def laboratory():
    table = make_laboratory(random_state=0)[0]
    return Imputations(BayesianImputer(random_state=0).fit(table))


def test_a_distribution_has_the_estimates_under_the_limit(laboratory):
    ax = plot.distribution(laboratory, "As")
    (total, edges, _), (known, _, _) = (patch.get_data() for patch in ax.patches)
    under = edges[1:] < 1e-3  # The limit is 1.
    assert (known[under].sum(), known.sum(), ax.lines[0].get_xdata()[0]) == (0, 66, 0)
    assert total[under].sum() == pytest.approx(54, abs=1)
    ticks = [float(label.get_text()) for label in ax.get_xticklabels()]
    assert_allclose(np.exp(ax.get_xticks()), ticks)


def test_a_map_of_correlations_keeps_each_name_with_its_values(laboratory):
    result = analysis.correlation(laboratory)
    ax = plot.correlations(result)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert_allclose(ax.images[0].get_array(), result.estimate.loc[names, names])
    assert abs(names.index("Ca") - names.index("Mg")) == 1


def test_a_biplot_stretches_all_loadings_alike_and_names_them(laboratory):
    result = analysis.pca(laboratory)
    ax = plot.biplot(result, classes=laboratory.others["site"])
    tips = {text.get_text(): text.xy for text in ax.texts}
    stretches = np.array([tips[name] for name in result.loadings.index]) / result.loadings
    assert_allclose(stretches, stretches.iloc[0, 0])


def test_a_comparison_leaves_out_differences_in_their_own_units(laboratory):
    result = analysis.compare(laboratory, "site")
    ax = plot.comparison(result)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert set(result.index) - set(names) == {"pH"}
    assert_allclose(np.exp(ax.collections[1].get_offsets()[:, 0]), result["ratio"][names])


def test_a_volcano_plot_colours_the_discoveries_by_their_side(laboratory):
    result = analysis.regress(laboratory, "site + pH")
    own = result.loc["site[T.upstream]"]
    others, lower, higher, _ = plot.volcano(result.loc[["site[T.upstream]"]]).lines
    found = own[own["q_value"] < 0.05].sort_values("p_value").query("estimate < 0")
    assert_allclose(lower.get_xydata().T, [found["estimate"], -np.log10(found["p_value"])])
    assert len(others.get_xdata()) + len(higher.get_xdata()) == len(own) - len(found) < len(own)
    with pytest.raises(ValueError, match="several terms"):
        plot.volcano(result)
