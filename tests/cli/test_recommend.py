"""`ivmf recommend`, and the side information of `ivmf complete`, against the library."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import ivmf
from ivmf.cli import main
from ivmf.io.by_id import read_features, read_ids

_random = np.random.default_rng(0)
USERS = np.array(["=cmd", "007", *(f"u{k}" for k in range(58))], object)
GOOD = np.arange(40) % 2
_rows, _cols = np.nonzero(_random.random((60, 36)) < 0.3)
_stars = 2 + 2 * GOOD[_cols] + _random.integers(-1, 2, len(_cols))
RATINGS = pd.DataFrame({"user": USERS[_rows], "film": _cols, "rating": _stars})
FILMS = pd.DataFrame({"film": range(40), "genres": np.where(GOOD, "Drama|War", "Horror")})
FIT = "complete ratings.csv -o out --rank 2 --max-iter 60 -q"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a folder of inputs, and return its table or else its messages."""
    monkeypatch.chdir(tmp_path)
    RATINGS.to_csv("ratings.csv", index=False)
    FILMS.to_csv("films.csv", index=False)

    def run(command, code=0):
        assert main(command.split()) == code, capsys.readouterr().err
        out, err = capsys.readouterr()
        if code or not out.startswith("row,"):
            return out + err
        return pd.read_csv(io.StringIO(out), dtype={"row": str}).replace("'=cmd", "=cmd")

    return run


def by_library(*arguments, **options):
    seen = ivmf.read_observations("ratings.csv")
    return ivmf.load("out/model.npz").recommend(*arguments, **options, seen=seen)


@pytest.mark.parametrize("more", ["", "--keep-data", "--model cmc", "--model pmf"])
def test_a_plain_fit_is_enough_to_recommend(run, more):
    run(f"{FIT} {more}")
    assert_frame_equal(run("recommend out/model.npz"), by_library())
    found = run("recommend out/model.npz u3 007 -n 2 --by choice --ascending")
    assert_frame_equal(found, by_library(["u3", "007"], 2, by="choice", ascending=True))


def test_the_input_is_found_from_elsewhere_and_read_as_it_was(run, monkeypatch):
    RATINGS.assign(day=_cols + 0.5).iloc[:, ::-1].to_csv("odd.csv", index=False, header=False)
    run(FIT.replace("ratings.csv", "odd.csv --row 3 --col 2 --value 1"))
    expected = by_library()
    monkeypatch.chdir("out")
    assert_frame_equal(run("recommend model.npz"), expected)


def test_a_model_without_its_input_must_be_told_the_seen_cells(run):
    run(FIT)
    expected = by_library()
    shutil.copy("out/model.npz", "model.npz")
    shutil.copy("ratings.csv", "copy.csv")
    RATINGS[1:].to_csv("ratings.csv", index=False)
    for model in ("model.npz", "out/model.npz"):
        assert "--seen FILE, or fit with --keep-data" in run(f"recommend {model}", 2)
        assert_frame_equal(run(f"recommend {model} --seen copy.csv"), expected)


def test_rows_and_candidates_come_from_files(run, capsys):
    run(FIT)
    Path("users.txt").write_text("user\n007\n=cmd\nstranger\n")
    Path("films.txt").write_text("1\n2\n3\n")
    expected = by_library(["007", "=cmd", "stranger"], among=[1, 2, 3, 9])
    assert_frame_equal(
        run("recommend out/model.npz users.txt --among films.txt --among 9"), expected
    )
    main(["recommend", "out/model.npz", "users.txt"])
    out, err = capsys.readouterr()
    assert "\n'=cmd,1," in out
    assert "such as 'stranger'" in err


def test_a_new_user_needs_only_the_model(run):
    run(FIT)
    Path("new.csv").write_text("user,film,rating\n12,0,1\n12,1,5\n")
    new = ivmf.Observations(["12", "12"], [0, 1], [1, 5])
    assert_frame_equal(run("recommend out/model.npz --new new.csv"), by_library(new))
    expected = by_library(new, by="value")
    Path("ratings.csv").unlink()
    assert_frame_equal(run("recommend out/model.npz --new new.csv"), expected)


def test_a_threshold_gives_probabilities(run):
    run(FIT)
    assert_frame_equal(run("recommend out --above 3 -n 2"), by_library(n=2, above=3))
    Path("pairs.csv").write_text("user,film\nu1,0\nu1,1\n")
    expected = ivmf.load("out/model.npz").predict_proba("u1", [0, 1], above=1, below=4)
    found = run("predict out pairs.csv --above 1 --below 4").probability
    assert found.tolist() == pytest.approx(expected)
    assert "pass --above or --below" in run("recommend out --by probability", 2)
    run(f"{FIT} --model cmc")
    for command in ("recommend out", "predict out pairs.csv"):
        assert "--model bayes" in run(f"{command} --above 3", 2)


def test_a_saved_model_predicts_new_films_from_their_features(run):
    FILMS[:36].to_csv("old.csv", index=False)
    FILMS[38:].to_csv("new.csv", index=False)
    Path("pairs.csv").write_text("user,film\nu1,38\nu1,39\nu1,1\n")
    run(f"{FIT} --col-features old.csv")
    found = run("predict out pairs.csv --col-features new.csv --above 3")
    assert found.prediction.round().tolist() == [2, 4, 4]
    assert found.probability.round().tolist() == [0, 1, 1]
    assert "effects of --row-features" in run("predict out pairs.csv --row-features new.csv", 2)
    run(f"{FIT} --model cmc")
    assert "does not apply to CMC" in run("predict out pairs.csv --col-features new.csv", 2)


@pytest.mark.parametrize("model", ["imputer", "bayes"])
def test_a_table_is_recommended_from(run, model):
    table = pd.DataFrame(_random.normal(9, 1, (60, 1)) * [1, 2, 3, 4], USERS, list("abcd"))
    table.mask((table.index == "u5")[:, None] & np.array([1, 0, 1, 0], bool)).to_csv("table.csv")
    run(f"complete table.csv -o out --model {model} --max-iter 30")
    assert run("recommend out/model.npz")[["row", "col"]].sum().tolist() == ["u5u5", "ca"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend out/model.npz --by value", "--by choice"),
        ("recommend out/model.npz --by choice users.csv", "users.csv: No such file"),
        ("recommend out/model.npz --by choice ratings.csv", "one id on each line"),
        ("recommend out/model.npz --by choice --among x", "'x' is not a plain integer"),
        ("recommend out/model.npz u1 --new ratings.csv", "either"),
        (f"{FIT} --model cmc --col-features films.csv", "--col-features does not apply"),
        (f"{FIT} --row-features other.csv", "--row-features, such as '39', do not match"),
    ],
)
def test_mistakes_are_named(run, command, message):
    FILMS.rename(columns={"film": "id"}).to_csv("other.csv", index=False)
    RATINGS.assign(rating=1).to_csv("ratings.csv", index=False)
    run(FIT)
    assert message in run(command, 2)


@pytest.mark.parametrize("layout", ["long", "table", "by class", "sparse"])
def test_films_with_only_features_are_predicted(run, layout):
    features = "films.csv"
    if layout == "table":
        RATINGS.pivot(index="user", columns="film", values="rating").add_prefix("f").to_csv(
            "ratings.csv"
        )
        FILMS.assign(film="f" + FILMS.film.astype(str)).to_csv(features, index=False)
    elif layout == "by class":
        FILMS.assign(genres=FILMS.genres.str.split("|")).explode("genres").to_csv(features)
    elif layout == "sparse":
        sparse.save_npz(features := "films.npz", sparse.csr_array(GOOD[:, None]))
    assert "only features: 4 columns" in run(f"{FIT} --col-features {features}")
    assert pd.read_csv("out/completed.csv", index_col=0).shape == (60, 36)
    prefix = "f" * (layout == "table")
    Path("pairs.csv").write_text(f"user,film\nu1,{prefix}38\nu1,{prefix}39\n")
    assert run("predict out/model.npz pairs.csv").prediction.round().tolist() == [2, 4]
    assert run(f"recommend out/model.npz u1 --among {prefix}39").col.astype(str)[0] == f"{prefix}39"


def test_features_of_the_other_side_or_without_ids_first_are_refused(run):
    RATINGS.assign(user=_rows).to_csv("ratings.csv", index=False)
    assert "pass it as --col-features" in run(f"{FIT} --row-features films.csv", 2)
    FILMS.iloc[:, ::-1].to_csv("films.csv", index=False)
    assert "put the ids in the first column" in run(f"{FIT} --col-features films.csv", 2)


def test_a_list_of_pairs_is_told_how_to_become_ones(run):
    RATINGS[["user", "film"]].to_csv("ratings.csv", index=False)
    assert "add a column of ones" in run(f"{FIT} --long", 2)
    RATINGS.assign(rating=1).to_csv("ratings.csv", index=False)
    run(f"{FIT} --long")
    assert len(run("recommend out/model.npz u1 -n 3")) == 3


def test_the_pattern_can_be_asked_for_or_not(run):
    for option, used in (("--pattern", True), ("--no-pattern", False)):
        run(f"{FIT} {option}")
        assert json.loads(Path("out/summary.json").read_text())["pattern"] is used


def test_features_are_read_as_people_write_them(tmp_path):
    lines = [f"{k:03};{k},5;2020-01-0{k + 1};{'ab'[k % 2]}" for k in range(6)]
    (path := tmp_path / "f.csv").write_text("\n".join(["name;x;day;kind", *lines, "z;n.k.;;NA"]))
    with pytest.warns(UserWarning, match="line 8, column 'x': 'n.k.' is not a number"):
        found = read_features(path, np.array(["001"], object))
    expected = pd.DataFrame(
        {"x": np.arange(6) + 0.5, "day": pd.date_range("2020", periods=6), "kind": list("ababab")},
        pd.Index([f"{k:03}" for k in range(6)], name="name"),
    )
    assert_frame_equal(found[:6], expected, check_dtype=False, check_index_type=False)
    assert found.loc["z"].isna().all()


@pytest.mark.parametrize("text", ["ann\nbo\n", "user_id\nann\nbo", ",user\n0,ann\n1,bo\n"])
def test_a_list_of_ids_may_have_a_header(text, tmp_path):
    (path := tmp_path / "ids.csv").write_text(text)
    assert read_ids(path, np.array(["bo"], object)).tolist() == ["ann", "bo"]
