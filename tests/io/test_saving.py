import copy
import datetime
import io
import json
import os
import pickle
import re
import runpy
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import ivmf
from ivmf._runtime import archive
from ivmf.io import schema
from tests.convergence import cut_short

SAVED = Path(__file__).parents[1] / "saved"
MAKE = runpy.run_path(str(SAVED / "make.py"))
GAPS, answers = MAKE["GAPS"], MAKE["answers"]
FILES = sorted(SAVED.glob("version-*/*.npz"))
CMC_FILE = SAVED / "version-1" / "cmc.npz"
NOISE_IN_0_2_0 = [0.08477261, 0.08243859, 0.08383915, 0.08286251]


def reloaded(model, folder):
    model.save(folder / "model.npz", **({"data": True} if hasattr(model, "complete") else {}))
    return ivmf.load(folder / "model.npz")


def members_of(path):
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    return json.loads(members.pop("header.json")), members


def write(path, header, members, **options):
    with zipfile.ZipFile(path, "w", **options) as file:
        for name, content in ({"header.json": json.dumps(header)} | members).items():
            file.writestr(name, content)
    return path


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def entries(header, part):
    """The [name, value] pairs of the settings or of the fitted attributes."""
    return dict(header["content"]["dict"])[part]["dict"]


def test_every_estimator_answers_the_same_after_loading(tmp_path):
    models = MAKE["fit_all"]().values()
    public = {name for name in ivmf.__all__ if hasattr(getattr(ivmf, name), "fit")}
    assert {type(model).__name__ for model in models} == public
    for model in models:
        loaded = reloaded(model, tmp_path)
        assert repr(loaded) == repr(model)
        assert vars(loaded).keys() == vars(model).keys()
        assert answers(loaded) == answers(model)
        assert loaded.score(MAKE["RANGES"]) == model.score(MAKE["RANGES"])


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_saved_earlier_give_their_answers(path):
    expected, found = json.loads(path.with_suffix(".json").read_text()), answers(ivmf.load(path))
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_migrated_model_is_saved_in_the_present_format(path, tmp_path):
    model = ivmf.load(path)
    assert answers(reloaded(model, tmp_path)) == answers(model)
    assert members_of(tmp_path / "model.npz")[0]["version"] == archive.VERSION


def test_what_format_2_worked_out_from_draws_and_settings_is_kept(tmp_path):
    header, members = members_of(SAVED / "version-2" / "bayes.npz")
    model = ivmf.load(SAVED / "version-2" / "bayes.npz")
    np.testing.assert_allclose(model.noise_, NOISE_IN_0_2_0, rtol=1e-5)
    entries(header, "settings").append(["resolution", 2.0])
    coarse = ivmf.load(write(tmp_path / "model.npz", header, members))
    (lo, hi), (coarse_lo, coarse_hi) = (
        each.transform_interval(GAPS[:1]) for each in (model, coarse)
    )
    assert (coarse_hi - coarse_lo).loc["a", "z"] > 1.2 * (hi - lo).loc["a", "z"]


def test_an_imputer_without_its_rows_keeps_no_limit_of_a_cell(tmp_path):
    values = np.random.default_rng(0).lognormal(size=(30, 3))
    X, floor = values.clip(0.5), np.where(values < 0.5, 0.5, np.nan)
    with warnings.catch_warnings(action="ignore"):
        model = ivmf.BayesianImputer(floor=floor, ceiling=[50, 60, 70], random_state=0).fit(X)
    np.testing.assert_array_equal(reloaded(model, tmp_path).floor, floor)
    model.save(tmp_path / "bare.npz")
    bare = ivmf.load(tmp_path / "bare.npz")
    assert not bare.floor.size and bare.ceiling == [50, 60, 70] and model.floor is floor
    with pytest.raises(ValueError, match="floor"):
        bare.transform(X)
    np.testing.assert_array_equal(bare.set_params(floor=floor).transform(X), model.transform(X))


def test_the_schema_lists_just_what_each_estimator_stores():
    for name, attributes in schema.MODELS.items():
        assert attributes.keys() == {*getattr(ivmf, name)._stored, "n_features_in_"}


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["007", "7", "é", "=1", "", " a", "\0", "🙂"], dtype=object),
        pd.Index([2**70 + k for k in range(8)]),
        pd.Index([1, "1", 2.5, None, pd.NA, (1, 2), np.nan, np.int16(4)], dtype=object),
        pd.date_range("2020-01-01", periods=8),
        pd.date_range("2020-01-01", periods=8, tz="UTC"),
        pd.period_range("2020-01", periods=8, freq="M"),
        pd.Index([datetime.date(2020, 1, day + 1) for day in range(8)]),
        pd.interval_range(0, 8),
        pd.MultiIndex.from_product([["a", "b"], range(4)]),
    ],
    ids=lambda index: str(index.inferred_type),
)
def test_labels_of_any_usual_type_come_back(index, tmp_path):
    model = ivmf.CMC(1, alpha=0.1, biases=False, random_state=0).fit(GAPS.set_axis(index))
    loaded = reloaded(model, tmp_path)
    assert list(map(repr, loaded.row_labels_)) == list(map(repr, model.row_labels_))
    pd.testing.assert_frame_equal(loaded.complete(), model.complete())


@pytest.mark.parametrize(
    "ceiling",
    [pd.Series({"z": 20, "x": 12}, name="limit"), (GAPS * 0 + 20).fillna(20), np.full(4, 20.0)],
    ids=["series", "frame", "array"],
)
def test_settings_keep_their_type_so_that_a_refit_agrees(ceiling, tmp_path):
    model = ivmf.CMC(1, alpha=0.1, biases=False, ceiling=ceiling, random_state=0).fit(GAPS)
    loaded = reloaded(model, tmp_path)
    assert type(loaded.ceiling) is type(ceiling)
    assert repr(loaded.ceiling) == repr(ceiling)
    assert clone(loaded).fit(GAPS).complete().equals(model.complete())


def test_saving_before_fit_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        ivmf.BayesianMF().save(tmp_path / "model.npz")


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    model = reloaded(ivmf.load(CMC_FILE), tmp_path)
    model.row_labels_[0] = object()
    with pytest.raises(TypeError, match="cannot save"):
        model.save(tmp_path / "model.npz")
    assert ivmf.load(tmp_path / "model.npz").row_labels_[0] == "a"
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


def test_saving_to_a_pipe_does_not_replace_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ivmf.load(CMC_FILE).save(pipe, data=True)
        (tmp_path / "copy.npz").write_bytes(reader.read())
    assert pipe.is_fifo()
    assert answers(ivmf.load(tmp_path / "copy.npz")) == answers(ivmf.load(CMC_FILE))


def test_truncated_foreign_and_newer_files_get_their_own_errors(tmp_path):
    path, whole = tmp_path / "model.npz", CMC_FILE.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            ivmf.load(path)
    np.savez(path, X=np.ones(3))
    with pytest.raises(ValueError, match="not an ivmf model"):
        ivmf.load(path)
    header, members = members_of(CMC_FILE)
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        ivmf.load(write(path, header | {"version": 99}, members | {"new.bin": b"?"}))
    with pytest.raises(ValueError, match="compressed"):
        ivmf.load(write(path, header, members, compression=zipfile.ZIP_DEFLATED))


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_are_never_opened(tmp_path):
    tripwire, path = Tripwire(tmp_path / "ran"), tmp_path / "model.npz"
    header, members = members_of(CMC_FILE)
    write(path, header, members | {"0.npy": npy(np.array([tripwire]))})
    for content in (path.read_bytes(), pickle.dumps(tripwire)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not an ivmf model"):
            ivmf.load(path)
    assert not tripwire.path.exists()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("predict", 1, "has no 'predict'"),
        ("__class__", 1, "has no '__class__'"),
        ("n_features_in_", 3, "n_features_in_ does not suit"),
        ("row_labels_", {"objects": [[1], ["a"]]}, "labels has the shape"),
        ("_units", {"record": ["Popen", {}]}, "not a model that this ivmf can open"),
        ("_whole_rows", {"tuple": [0, 2]}, "last does not suit"),
    ],
)
def test_attributes_that_do_not_belong_or_agree_are_refused(name, value, message, tmp_path):
    header, members = members_of(CMC_FILE)
    entries(header, "fitted").append([name, value])
    with pytest.raises(ValueError, match=message):
        ivmf.load(write(tmp_path / "model.npz", header, members))


JUNK = [None, -1, 0, 3, 10**30, 0.5, True, "x", [], [1], {}, {"array": "0.npy"}, {"float": "nan"}]


def slots(node):
    """Every (container, key) in a JSON document."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from slots(node[key])


def damage(random, header, members):
    """Change one entry or array, as a valid ZIP file, so that no checksum gives it away."""
    header, members = copy.deepcopy(header), dict(members)
    if random.random() < 0.6:
        container, key = (found := list(slots(header)))[random.integers(len(found))]
        container[key] = JUNK[random.integers(len(JUNK))]
        if random.random() < 0.2:
            del container[key]
    else:
        name = random.choice(list(members))
        array = np.load(io.BytesIO(members[name]))
        changes = [
            array[:-1],
            array[:0],
            array.T,
            array[None],
            array + 100,
            -1 * array,
            array * np.nan,
        ]
        changes += [array.astype(kind) for kind in ("U3", "f2", "c8", ">f8", "?", "f4", "f8")]
        members[name] = npy(changes[random.integers(len(changes))])
    return header, members


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("source", "resaved"),
    [(path, False) for path in FILES]
    + [(path, True) for path in FILES if path.parent.name == "version-2"],
    ids=lambda each: f"{each.parent.name}/{each.stem}" if isinstance(each, Path) else None,
)
def test_a_damaged_model_is_refused_or_still_answers(source, resaved, tmp_path):
    random, path, refused = np.random.default_rng(0), tmp_path / "model.npz", 0
    trials = int(os.environ.get("IVMF_FUZZ_TRIALS", 100))
    if resaved:  # in the present format
        reloaded(ivmf.load(source), tmp_path)
    header, members = members_of(path if resaved else source)
    for _ in range(trials):
        try:
            model = ivmf.load(write(path, *damage(random, header, members)))
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
        else:
            assert np.shape(next(iter(safe_answers(model).values()), [0]))
    assert trials / 2 < refused < trials


def safe_answers(model):
    """A changed name or setting can be valid, and yet not suit the questions."""
    try:
        return answers(model)
    except (ValueError, TypeError) as error:
        assert re.search("label|name|positions|floor|ceiling|n_jobs", str(error))
        return {}


def test_a_changed_byte_never_changes_an_answer(tmp_path):
    random, whole = np.random.default_rng(0), CMC_FILE.read_bytes()
    path, expected = tmp_path / "model.npz", answers(ivmf.load(CMC_FILE))
    for _ in range(3 * int(os.environ.get("IVMF_FUZZ_TRIALS", 100))):
        changed = bytearray(whole)
        changed[random.integers(len(whole))] ^= 1 << random.integers(8)
        path.write_bytes(changed)
        try:
            model = ivmf.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert answers(model) == expected


@cut_short
@pytest.mark.parametrize("model", [ivmf.CMC(2), ivmf.PMF(2), ivmf.BayesianMF(2)], ids=repr)
def test_a_saved_model_holds_no_training_cell_unless_asked(model, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(30, 4)), columns=list("abcd"))
    table = table.assign(note=[f"secret {row}" for row in range(30)])
    model, path = clone(model).set_params(random_state=0).fit(table), tmp_path / "model.npz"
    traces = [b"secret", *(value.tobytes() for value in table.iloc[:, :4].to_numpy().flat)]
    model.save(path, data=True)
    assert all(trace in path.read_bytes() for trace in traces)
    pd.testing.assert_frame_equal(ivmf.load(path).complete(), model.complete())
    model.save(path)
    assert not any(trace in path.read_bytes() for trace in traces)
    loaded = ivmf.load(path)
    assert loaded.predict(3, "b") == model.predict(3, "b")
    assert loaded.columns_.equals(model.columns_)
    assert loaded.transform(table[:2].assign(a=np.nan)).equals(
        model.transform(table[:2].assign(a=np.nan))
    )
    for call in (
        loaded.complete,
        lambda: loaded.recommend(0),
        lambda: loaded.save(path, data=True),
    ):
        with pytest.raises(ValueError, match=r"data=True.*--keep-data"):
            call()
