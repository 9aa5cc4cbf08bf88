"""Workbooks, arrays, archives, pipes, the size limits, and the public data sets in PDELTA_DATA."""

import datetime
import gzip
import io
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pdelta import read_table, train
from pdelta.cli import main
from pdelta.data.readers import options as limits
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table

TABLE = create_plant_table(12)
INPUTS, TARGETS = np.arange(8.0).reshape(4, 2), np.array([1, 0, 2, 1])


def assert_tables_equal(table, expected=TABLE):
    assert list(table.columns) == list(expected.columns)
    np.testing.assert_equal(table.to_numpy().tolist(), expected.to_numpy().tolist())


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return workbook


def test_sheet_is_detected_or_must_be_named(tmp_path):
    path = tmp_path / "table.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Notes": []}).to_excel(workbook, sheet_name="cover", index=False)
        TABLE.to_excel(workbook, sheet_name="data", index=False, startrow=2, startcol=1)
        TABLE.to_excel(workbook, sheet_name="lists")
        workbook.sheets["lists"].sheet_state = "hidden"
    assert_tables_equal(read_table(path))
    with pd.ExcelWriter(path, mode="a") as workbook:
        TABLE[:2].to_excel(workbook, sheet_name="test", index=False)
    with pytest.raises(ValueError, match=r"'data', 'test'.*with sheet"):
        read_table(path)
    assert_tables_equal(read_table(path, sheet="Data"))
    with pytest.raises(ValueError, match=r"no sheet 'x'; the sheets are .*'cover'"):
        read_table(path, sheet="x")


def test_sheet_with_title_mixed_cells_and_totals(tmp_path):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    rows = [
        ["Weights, in spring"],
        [],
        ["day", "weight", "ripe", "note"],
        [days[0], 1.234, True, 'a\t"b"\nc'],
        [days[1], "2,5", False, "x"],
        [days[2], "#DIV/0!", True, "x"],
        ["Total", 3.734],
    ]
    workbook, notes = write_workbook(tmp_path / "table.xlsx", rows), []
    workbook.active.merge_cells("A1:D1")
    workbook.save(tmp_path / "table.xlsx")
    expected = {
        "day": map(str, days),
        "weight": [1.234, 2.5, np.nan],
        "ripe": ["True", "False", "True"],
        "note": ['a\t"b"\nc', "x", "x"],
    }
    assert_tables_equal(
        read_table(tmp_path / "table.xlsx", tell=notes.append), pd.DataFrame(expected)
    )
    assert len(notes) == 2


def test_vertically_merged_cell_fills_each_row(tmp_path):
    table = TABLE[["soil", "size", "heat", "kind"]].sort_values("soil")
    table.set_index(["soil", "size"]).to_excel(tmp_path / "table.xlsx", startrow=2, startcol=1)
    assert_tables_equal(read_table(tmp_path / "table.xlsx"), table)


def test_an_open_document_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = "".join(
        f"<table:table-row>{cell(a)}{cell(b)}</table:table-row>" for a, b in INPUTS + 0.5
    )
    with zipfile.ZipFile(tmp_path / "table.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        workbook.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert_tables_equal(
        read_table(tmp_path / "table.ods"), pd.DataFrame(INPUTS + 0.5, columns=["1", "2"])
    )


def test_uncomputed_formulas_produce_a_warning(tmp_path):
    write_workbook(tmp_path / "table.xlsx", [["x", "twice"], [1, "=2*A2"], [2, "=2*A3"]])
    with pytest.warns(UserWarning, match="formulas without a stored result"):
        assert read_table(tmp_path / "table.xlsx")["twice"].isna().all()


def test_an_empty_cell_in_a_series_is_a_row(tmp_path):
    write_workbook(tmp_path / "table.xlsx", [["x"], [1], [None], [3], ["?"]])
    assert_tables_equal(
        read_table(tmp_path / "table.xlsx"), pd.DataFrame({"x": [1, np.nan, 3, np.nan]})
    )


@pytest.mark.parametrize(
    ("arrays", "options", "names"),
    [
        ({"y": TARGETS, "X": INPUTS}, {}, "123"),
        ({"arr_0": INPUTS, "arr_1": TARGETS[:, None], "seed": 7}, {}, "123"),
        (
            {"images": INPUTS.reshape(4, 1, 2).astype(">f2"), "labels": np.eye(3)[TARGETS]},
            {},
            "123",
        ),
        (
            {"target": TARGETS, "data": INPUTS, "feature_names": ["a", "b"]},
            {},
            ["a", "b", "target"],
        ),
        (
            {"x_train": INPUTS, "y_train": TARGETS, "x_test": INPUTS, "y_test": TARGETS},
            {"sheet": "train"},
            "123",
        ),
        ({"strain": INPUTS[:, :1], "value": INPUTS[:, 1], "y": TARGETS}, {}, "123"),
        (
            {"trainX": INPUTS, "trainY": TARGETS, "testX": INPUTS, "strain": INPUTS},
            {"sheet": "train"},
            "123",
        ),
        (
            {"x_fold1": INPUTS, "y_fold1": TARGETS, "x_fold2": INPUTS, "y_fold2": TARGETS},
            {"sheet": "fold1"},
            "123",
        ),
        (
            {"x_学习": INPUTS, "y_学习": TARGETS, "x_测试": INPUTS, "y_测试": TARGETS},
            {"sheet": "学习"},
            "123",
        ),
        ({"a": INPUTS[:, 0], "b": INPUTS[:, 1], "c": TARGETS.astype("S1")}, {}, "abc"),
        ({"table": np.rec.fromarrays([*INPUTS.T, TARGETS], names="a,b,c")}, {}, "abc"),
    ],
)
def test_arrays_are_concatenated_with_the_target_last(tmp_path, arrays, options, names):
    np.savez(tmp_path / "table.npz", **arrays)
    expected = pd.DataFrame(np.column_stack([INPUTS, TARGETS]), columns=list(names))
    assert_tables_equal(read_table(tmp_path / "table.npz", **options), expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"x_train": INPUTS, "y_train": TARGETS, "x_test": INPUTS, "y_test": TARGETS},
            "sheet='train'",
        ),
        ({"X": INPUTS, "y": TARGETS[:3]}, "equal lengths"),
        ({"X": INPUTS, "y": INPUTS}, "a model has one target"),
        ({"X": INPUTS.astype(object)}, "Python objects"),
        ({"X": INPUTS * 1j}, "complex"),
        ({"X": INPUTS[:0]}, "no data rows"),
    ],
)
def test_invalid_or_ambiguous_arrays_are_rejected(tmp_path, arrays, message):
    np.savez(tmp_path / "table.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "table.npz")


def test_vectors_keep_their_order_after_a_matrix(tmp_path):
    np.savez(tmp_path / "table.npz", y=TARGETS, readings=INPUTS, weight=2 * TARGETS)
    with pytest.warns(UserWarning, match="last column is 'weight'; for 'y', set target=3"):
        table = read_table(tmp_path / "table.npz")
    np.testing.assert_equal(table.to_numpy(), np.column_stack([INPUTS, TARGETS, 2 * TARGETS]))


def test_npy_file_and_single_file_archive(tmp_path):
    np.save(tmp_path / "table.npy", INPUTS)
    assert_tables_equal(
        read_table(tmp_path / "table.npy"), pd.DataFrame(INPUTS, columns=["1", "2"])
    )
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("data/table.csv", TABLE.to_csv(index=False))
        archive.writestr("__MACOSX/data/._table.csv", "\0")
    assert_tables_equal(read_table(tmp_path / "table.zip"))
    with zipfile.ZipFile(tmp_path / "table.zip", "a") as archive:
        archive.writestr("test.csv", "x\n1\n")
    with pytest.raises(ValueError, match=r"'data/table\.csv', 'test\.csv': unpack"):
        read_table(tmp_path / "table.zip")


def test_predict_outputs_each_row_of_the_standard_input(tmp_path, monkeypatch, capsys):
    model, table = (
        train(create_hill_table(), **NO_SEARCH_SETTINGS).model,
        create_hill_table(6)[["y", "x"]],
    )
    model.save(tmp_path / "model")
    table.iloc[1, 0] = table.iloc[2, 1] = table.iloc[5] = np.nan
    compressed = gzip.compress(table.to_csv(index=False).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compressed)))
    assert main(["predict", str(tmp_path / "model"), "-"]) == 0
    printed = list(map(float, capsys.readouterr().out.split()[1:]))
    assert printed == pytest.approx(model.predict(table).tolist())


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_FILE_BYTES", 2000, "GiB"),
        ("MAX_ROWS", 299, "299 rows"),
        ("MAX_COLUMNS", 3, "4 columns exceed"),
        ("MAX_CELLS", 1199, "1,199 cells"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "npz"])
def test_table_exceeding_a_limit_is_rejected(tmp_path, monkeypatch, suffix, limit, value, message):
    path, table = tmp_path / f"table.{suffix}", pd.DataFrame(np.full((300, 4), 0.5))
    if suffix == "npz":
        np.savez_compressed(path, table.to_numpy())
    else:
        (table.to_excel if suffix == "xlsx" else table.to_csv)(path, index=False, header=False)
    assert read_table(path).shape == (300, 4)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=message):
        read_table(path)


def test_infinite_input_is_rejected_at_the_row_limit(monkeypatch):
    class InfiniteStream(io.RawIOBase):
        def read(self, size):
            return b"1\n" * (size // 2)

    monkeypatch.setattr(sys, "stdin", type("Input", (), {"buffer": InfiniteStream()}))
    with pytest.raises(ValueError, match=r"the standard input: .* 50,000,000 rows"):
        read_table("-")


PUBLIC_SHAPES = {
    "more/autoMpg.arff": (398, 8),
    "more/horse-colic.csv": (300, 28),
    "more/iris.arff": (150, 5),
    "more/monthly-sunspots.csv": (2820, 2),
    "more/pendigits.arff": (10992, 17),
    "more/segment.arff": (2310, 20),
    "more/winequality-red.csv": (1599, 12),
    "uci/breast-w.arff": (699, 10),
    "uci/credit-g.arff": (1000, 21),
    "uci/diabetes.arff": (768, 9),
    "uci/german.data-numeric": (1000, 25),
    "uci/heart-c.arff": (303, 14),
    "uci/ionosphere.arff": (351, 35),
    "uci/kr-vs-kp.arff": (3196, 37),
    "uci/sick.arff": (3772, 30),
    "uci/sonar.arff": (208, 61),
}


@pytest.mark.skipif(not os.getenv("PDELTA_DATA"), reason="PDELTA_DATA is not set")
@pytest.mark.parametrize("name", PUBLIC_SHAPES)
def test_each_public_data_set_trains_without_options(name):
    table = read_table(Path(os.environ["PDELTA_DATA"], name), tell=pytest.fail)
    assert table.shape == PUBLIC_SHAPES[name]
    taps = {"taps": 12} if "sunspots" in name else {}
    score = train(table, cores=7, ramps=0, margin=0.25, resolution=3, **taps).training
    assert score.score > score.baseline
