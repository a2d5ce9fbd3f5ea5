"""Writing small files, and looking at what was made of them."""

import json
from pathlib import Path

import pandas as pd
import pytest

import ivmf

QUICK = ["--model", "cmc", "--rank", "1", "--alpha", "0.1", "-q", "-o", "out"]


def save(content, name="lab.csv"):
    """Write a file in which ` / ` is a line break."""
    Path(name).write_text(content.replace(" / ", "\n") + "\n", encoding="utf-8")
    return name


def read(content, **options):
    return ivmf.read_table(save(content), **options)


def refused(content, message, **options):
    with pytest.raises(ivmf.InputError, match=message) as caught:
        read(content, **options)
    return caught.value


def ends(column):
    return [(cell.left, cell.right) if isinstance(cell, pd.Interval) else None for cell in column]


def written(name="completed"):
    return pd.read_csv(f"out/{name}.csv", dtype=str, keep_default_na=False)


def summary():
    return json.loads(Path("out/summary.json").read_text())
