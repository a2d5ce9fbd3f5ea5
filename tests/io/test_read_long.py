from math import inf

import pandas as pd
import pytest

from ivmf import read_observations
from ivmf.io.by_id import read_pairs

CELLS = [(1, 10, 4.5, 4.5), (1, 9, 5, inf), (2, 10, -inf, 1)]


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "long.txt").write_text(content, encoding="utf-8")
        return tmp_path / "long.txt"

    return save


def cells(observations):
    parts = (observations.rows, observations.cols, observations.lo, observations.hi)
    return list(zip(*(part.tolist() for part in parts), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        "1,10,4.5\n1,9,>=5\n2,10,<1\n",
        "1\t10\t4.5\t881250949\n1\t9\t>=5\t881250950\n2\t10\t<1\t881250951\n",
        "1,10,4.5\n1,9,>=5\n2,10,<1\nTotal,,9.5\n",
        "1::10::4.5\n1::9::>=5\n2::10::<1\n",
        " 1  10  4.5\n 1   9  >=5\n\n 2  10   <1\n",
        "1;10;4,5\n1;9;>=5\n2;10;<1\n",
        "a,b,c\n1,10,4.5\n1,9,>=5\n2,10,<1\n",
        "# user item rating\n1 10 4.5\n1 9 >=5\n2 10 <1\n",
        "Ratings\n\ntime,Rating,movieId,userId\n7,4.5,10,1\n7,>=5,9,1\n7,<1,10,2\n\n",
        ",a,b,note,c\n0,1,10,x,4.5\n1,1,9,y,>=5\n2,2,10,z,<1\n",
        "a,b,lo,hi\n1,10,4.5,4.5\n1,9,5,inf\n2,10,,1\n",
        "a,b,q,c\n1,10,,4.5\n1,9,>,5\n2,10,<,1\n",
        "1,10,=,4.5\n1,9,>,5\n2,10,<,1\n",
    ],
)
def test_every_layout_gives_the_same_observations(save, content):
    assert cells(read_observations(save(content))) == CELLS


def test_parquet_gives_the_same_observations(tmp_path):
    pd.DataFrame(CELLS, columns=["u", "i", "x_lo", "x_hi"]).to_parquet(tmp_path / "r.parquet")
    assert cells(read_observations(tmp_path / "r.parquet")) == CELLS


def test_a_qualifier_counts_however_late_it_first_appears(save):
    lines = "".join(f"{at},1,3,\n" for at in range(200))
    assert cells(read_observations(save(f"u,i,r,q\n{lines}200,1,3,<\n")))[-1] == (200, 1, -inf, 3)


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (["007", "7"], ["007", "7"]),
        (["10", "9", str(2**40)], [9, 10, 2**40]),
        (["1", str(2**63)], ["1", str(2**63)]),
        (["NA", "null"], ["NA", "null"]),
        (["Zo\u00e9", "Zoe\u0301 "], ["Zo\u00e9"]),
    ],
)
def test_ids_are_integers_only_if_all_are_plain(save, ids, labels):
    content = "".join(f"{id_},{at},3\n" for at, id_ in enumerate(ids))
    assert read_observations(save(content)).row_labels.tolist() == labels


def test_a_first_line_with_a_value_is_data_whatever_its_ids(save):
    assert len(read_observations(save("bob,x,3\n1,5,4\n3,7,2\n4,7,2\n"))) == 4


@pytest.mark.parametrize("last", ["a-longer-id-than-any-at-the-top", "id-of-12-ch", '"x,y"'])
def test_a_large_file_agrees_with_pandas(save, last):
    lines = [f"user-{at % 9973:05},{at // 9973},{at % 11 / 2}\n" for at in range(150_000)]
    path = save("".join(lines) + f"{last},0,1\n")
    observations, expected = read_observations(path), pd.read_csv(path, header=None)
    assert observations.rows.tolist() == expected[0].tolist()
    assert (observations.cols == expected[1]).all()
    assert (observations.hi == expected[2]).all()


def test_columns_can_be_chosen_by_name_or_position(save):
    path = save("a,b,c,d\n1,2,3,4\n")
    with pytest.raises(ValueError, match="'c' or 'd'; pass value="):
        read_observations(path)
    assert cells(read_observations(path, row="B", col=0, value="d")) == [(2, 1, 4, 4)]


def test_limits_go_by_column_id(save):
    path = save("well,metal,result\nA,Pb,ND\nA,Cu,0\nB,Cu,0.5\n")
    observations = read_observations(path, below={"Pb": 1, "Cu": 2}, stand_in=0)
    assert cells(observations) == [
        ("A", "Pb", -inf, 1),
        ("A", "Cu", -inf, 2),
        ("B", "Cu", 0.5, 0.5),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,1,4\n\n1,2,4x\n", "line 3, column 2: '4x'"),
        ("ann,a,4x\nbob,b,3\nbob,c,3\n", "line 1, column 2: '4x'"),
        ("u,i,r\n1,1,4\n,2,3\n", "line 3, column 'u': the id is empty"),
        ("1,1,4\n1,2,4\n1,3,4\n2,2\n", "line 4 has 2 field"),
        ("u,i,r\n1,1,4\n1,NaN,3\n2,2,3\n", "line 3, column 'i': the id is 'NaN'"),
        ("u,i,r\na,1,4\nb,2,3\nTotal,5,9\n", "line 4 is labelled as a total"),
        ("1,1\n1,2\n", "no column is left for the values"),
    ],
)
def test_a_fault_is_named_with_its_line(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_observations(save(content))


@pytest.mark.parametrize(
    "content",
    ["7,b\n9,a\n7,b\n", "who,what\n7,b\n9,a\n7,b\n", "7 b 4\n9 a ?\n7 b <1\n",
     "item,rating,user\nb,1,7\na,2,9\nb,3,7\n"],
)  # fmt: skip
def test_pairs_keep_their_order_and_take_the_models_types(save, content):
    for known, expected in (([7, 8], [7, 9, 7]), (["7", "x"], ["7", "9", "7"])):
        rows, cols = read_pairs(save(content), known, ["a", "b"])
        assert (rows.tolist(), cols.tolist()) == (expected, ["b", "a", "b"])


def test_a_first_pair_of_words_is_judged_by_the_models_ids(save):
    known = ["ann"], ["a"]
    assert read_pairs(save("ann,z\nbob,a\n"), *known)[0].tolist() == ["ann", "bob"]
    assert read_pairs(save("user,item\nbob,a\n"), *known)[0].tolist() == ["bob"]
    with pytest.raises(ValueError, match="header=True"):
        read_pairs(save("eve,z\nbob,a\n"), *known)
    with pytest.raises(ValueError, match=r"line 2.*'007' is not a plain integer"):
        read_pairs(save("1,2\n007,2\n"))


@pytest.mark.parametrize(
    ("name", "count", "shape", "repeats"),
    [
        ("movielens-100k/u.data.gz", 100_000, (943, 1682), 0),
        ("movielens-100k/u1.base.gz", 80_000, (943, 1650), 0),
        ("movielens-100k/u1.test", 20_000, (459, 1410), 0),
        ("movielens-1m/ratings.csv.gz", 1_000_209, (6040, 3706), 0),
        ("filmtrust/ratings.txt", 35_494, (1508, 2071), 3),
    ],
)
def test_real_ratings_open_as_they_lie(data, name, count, shape, repeats):
    reports = []
    observations = read_observations(data / name, duplicates="mean", report=reports.append)
    assert (len(observations), observations.matrix_shape) == (count, shape)
    assert (reports[0].measured, reports[0].repeats) == (count, repeats)


def test_from_and_to_are_the_ids_of_a_link_unless_they_are_named_like_values(save):
    assert cells(read_observations(save("from,to,weight\n1,2,5\n"))) == [(1, 2, 5, 5)]
    path = save("user,item,rating_from,rating_to\n1,2,3,4\n")
    assert cells(read_observations(path)) == [(1, 2, 3, 4)]


def test_a_file_in_several_pieces_keeps_every_id(save):
    users = [f"{'u' * (i % 12)}{i % 30_011:03}" for i in range(150_000)]
    quotes = ["", '"', ""]
    text = "".join(f"{quotes[i % 3]}{u}{quotes[i % 3]},{i},{i % 7}\n" for i, u in enumerate(users))
    observations = read_observations(save("user,item,rating\n" + text))
    assert cells(observations) == [(u, i, i % 7, i % 7) for i, u in enumerate(users)]


@pytest.mark.parametrize("sep", [";", "\t", "|", "::"])
@pytest.mark.parametrize("header", ["", "user;item;rating\n"])
@pytest.mark.parametrize("item", ["Heat", "Matrix, The", "Main St, 12"])
@pytest.mark.parametrize("ratings", [("4,5", "3,5", "0,5"), ("4", "0,5", "2,5"), ("4", "3", "1")])
def test_commas_within_fields_are_no_separator(save, sep, header, item, ratings):
    lines = list(zip(("ann", "bob", "cy"), ratings, strict=True))
    text = header + "".join(f"{user};{item};{rating}\n" for user, rating in lines)
    values = [(user, float(rating.replace(",", "."))) for user, rating in lines]
    read = read_observations(save(text.replace(";", sep)), decimal=None if sep == ";" else ",")
    assert cells(read) == [(user, item, value, value) for user, value in values]


@pytest.mark.parametrize(
    ("text", "item", "ends"),
    [
        ("user item rating\nann x 4,0\nbob x 4,0\n", "x", (4, 4)),
        ("user,item,rating\nann,x;2,4\nbob,x;2,4\n", "x;2", (4, 4)),
        ('ann,"x;1;y",4\nbob,"x;1;y",4\n', "x;1;y", (4, 4)),
        ("ann\tRoom 12\t4\nbob\tRoom 12\t4\n", "Room 12", (4, 4)),
        ("ann,a|b,4\nbob,a|b,4\n", "a|b", (4, 4)),
        ("ann,x,[1;2]\nbob,x,[1;2]\n", "x", (1, 2)),
        ("ann,\tx,\t4\nbob,\tx,\t4\n", "x", (4, 4)),
        ("Our data\nuser name,item,rating\nann,Site 1,4\nbob,Site 1,4\n", "Site 1", (4, 4)),
    ],
)
def test_a_file_that_two_separators_split_evenly(save, text, item, ends):
    assert cells(read_observations(save(text))) == [(user, item, *ends) for user in ("ann", "bob")]


def test_a_grid_without_names_is_not_taken_for_a_list_of_cells(save):
    grid = "".join(" ".join(str((i + j) % 7) for j in range(20)) + "\n" for i in range(12))
    with pytest.raises(ValueError, match="looks like a grid"):
        read_observations(save(grid))
