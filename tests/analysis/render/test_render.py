import csv
import io
import json

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Section, Table
from oodsweep.analysis.render.files import render, write_files
from oodsweep.analysis.render.spreadsheet import to_csv
from oodsweep.analysis.render.values import informative, rounded
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.schema import digest_of


def read(frame):
    return list(csv.reader(io.StringIO(to_csv(frame).decode(), newline="")))


def write(folder, *names):
    tables = [Table(name, pd.DataFrame({"a": [1]}), "") for name in names]
    return write_files(folder, render([Section("", items=tables)]), ".index")


def test_csv_values():
    frame = pd.DataFrame(
        {
            "t": [700, np.nan],
            "selected": [True, False],
            "maybe": [np.True_, None],
            "beta": [(1e-4, 0.02), None],
            "score": [0.1 + 0.2, -3.0],
            "name": ['é, "x"\ry', None],
        }
    )
    assert read(frame)[1:] == [
        ["700", "true", "true", "(0.0001, 0.02)", "0.3", 'é, "x"\ry'],
        ["", "false", "", "", "-3.0", ""],
    ]


def test_formulas_are_neutralised_in_values_and_headers():
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", "\t=1", " =1"]
    rows = read(pd.DataFrame({"=x": [*formulas, "-1", "a=b"]}))
    assert [row[0] for row in rows] == ["'=x", *(f"'{text}" for text in formulas), "-1", "a=b"]


def test_rounding_hides_no_setting_and_no_sign():
    assert rounded(pd.Series([0.999, 0.99], name="lambda")) == ["0.999", "0.99"]
    assert rounded(pd.Series([3e-5, 1e-3], name="anything")) == ["3e-05", "0.001"]
    assert rounded(pd.Series([81.256, -0.002, np.nan], name="low")) == ["81.26", "-0.002", ""]


def test_a_table_may_ask_for_more_decimals():
    frame = pd.DataFrame({"id_score": [0.0871, 0.5], "dev_score": [0.0871, 0.02]})
    frame.attrs["decimals"] = 3
    assert rounded(frame["id_score"])[0] == rounded(frame["dev_score"])[0] == "0.087"


def test_the_order_of_a_sum_does_not_change_how_it_is_rounded():
    assert {PERCENT.show(value) for value in np.nextafter(69.25, [0, 100])} == {"69.2"}
    assert set(rounded(pd.Series(np.nextafter(69.125, [0, 100])))) == {"69.12"}


def test_readers_get_no_empty_column_and_constant_names_once():
    frame = pd.DataFrame({"id": "sst2", "size": [8, 32], "low": np.nan, "score": 50.0})
    narrow, shared = informative(frame)
    assert (list(narrow), shared) == (["size", "score"], "id: sst2")


def test_names_stay_in_their_folder_and_apart(tmp_path):
    write(tmp_path, "../x", "a/b", "a:b", "A_B", "é" * 300)
    names = {path.name for path in (tmp_path / "tables").iterdir()}
    assert names == {"_x.csv", "a_b.csv", "a_b-2.csv", "A_B-3.csv", "é" * 60 + ".csv"}


def test_only_our_own_stale_files_are_removed(tmp_path):
    write(tmp_path, "kept", "stale", "edited")
    (tmp_path / "tables/edited.csv").write_text("changed by hand")
    (tmp_path / "tables/mine.csv").write_text("mine")
    for _ in range(2):
        [warning] = write(tmp_path, "kept")
        assert "earlier version of the study: tables/edited.csv. " in warning
    assert {p.stem for p in (tmp_path / "tables").iterdir()} == {"kept", "edited", "mine"}


def test_a_wrong_index_removes_nothing(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "notes.csv").write_bytes(b"x")
    for index in (json.dumps([["tables/../notes.csv", digest_of(b"x")]]), "{", "[1]"):
        (tmp_path / ".index").write_text(index)
        write(tmp_path, "a")
        assert (tmp_path / "notes.csv").exists()
