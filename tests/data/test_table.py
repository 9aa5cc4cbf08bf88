"""Each variant of a text table reads as the clean one does, or the error names the cause."""

import bz2
import gzip
import lzma
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pdelta import Model, score, train
from pdelta.data import cells
from pdelta.data.table import find_column
from pdelta.support.messages import Option, get_parts
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_plant_table

NAMES = ["length", "price", "größe", "label"]
ROWS = [
    [-1.5, 1200.25, "New York", "good"],
    [2.25, 30.5, "Zürich", "bad"],
    [np.nan, 4500.75, "New York", "good"],
    [0.125, 8.5, "Zürich", "bad"],
]
CLEAN = """length,price,größe,label
-1.5,1200.25,New York,good
2.25,30.5,Zürich,bad
,4500.75,New York,good
0.125,8.5,Zürich,bad
"""
DECIMAL_COMMA = CLEAN.replace(",", ";").replace(".", ",")
ARFF = """% a comment
@RELATION demo
@attribute length integer [1,10]
@attribute 'price' real
@attribute größe { 'New York', Zürich}
@attribute label {good,bad}
@data
 -1.5, 1200.25,'New York', good
% another
2.25,30.5,Zürich,bad
?,4500.75,'New York',good

0.125,8.5,Zürich,bad
"""


def assert_expected_table(table, names=NAMES):
    assert list(table.columns) == names
    np.testing.assert_equal(table.to_numpy().tolist(), ROWS)


VARIANTS = {
    "clean": CLEAN,
    "arff": ARFF,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": DECIMAL_COMMA,
    "thousands points": DECIMAL_COMMA.replace("1200", "1.200").replace("4500", "4.500"),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "currency": CLEAN.replace("30.5", "$30.5"),
    "minus sign": CLEAN.replace("-", "−"),
    "accounting notation": CLEAN.replace("-1.5", "(1.5)"),
    "declared separator": "sep=;\n" + DECIMAL_COMMA,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("bad\n", "bad\n\n,,,\n"),
    "title": "Quarterly report\n\n" + CLEAN,
    "padded title": "Report,,,\n,,,\n" + CLEAN,
    "comments": "# measured; by hand\n# " + CLEAN,
    "padded cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("d\n", "d,\n"),
    **{
        f"missing value as {marker}": CLEAN.replace("\n,", f"\n{marker},")
        for marker in ("?", "NA", "-", "#DIV/0!")
    },
    "aligned": CLEAN.replace("\n,", "\n?,").replace(",", "   ").replace("New York", '"New York"'),
    "currency codes": CLEAN.replace("30.5", "USD 30.5").replace("8.5", "8.5 €"),
    "percent": CLEAN.replace("0.125", "12.5%"),
    "a point among decimal commas": DECIMAL_COMMA.replace("0,125", "1.25e-01"),
    "one column with decimal commas": CLEAN.replace(",", ";")
    .replace("0.25;", "0,25;")
    .replace("0.5;", "0,5;")
    .replace("0.75", "0,75")
    .replace("8.5", "8,5"),
    "single quotes": "".join(f"'{line}'\n".replace(",", "','") for line in CLEAN.splitlines()),
    "all quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines()),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(ARFF.encode()),
    "comments with quotes and commas": '# a, b, c, d\n# 5,"x\n' + CLEAN,
    "comments among the rows": CLEAN.replace("bad\n", "bad\n# day 2\n#1,2,Zürich,bad\n"),
    "concatenated files": CLEAN.replace("bad\n,", "bad\n\ufefflength,price,größe,label\n,"),
    "units": CLEAN.replace("label\n", "label\nm,$,,\n"),
    "no units": CLEAN.replace("label\n", "label\n-,-,,\n"),
    "units in brackets": CLEAN.replace("label\n", "label\n[metres],(euro),-,-\n"),
    "groups above the names": "Measures,,Place,Result\n" + CLEAN,
    "names in two rows": CLEAN.replace(
        "length,price,größe,label", "Of,,größe,label\nlength,price,,"
    ),
    "settings above": "Device,X1\nRate,100\n\n" + CLEAN,
    "totals": CLEAN + "Total,5740,,\n",
    "totals and means": DECIMAL_COMMA + ";;;\nSumme;5.740,00;;\nMittelwert;1435;;\n",
    "short totals": CLEAN + "Total,5740\n",
    "footer": CLEAN + "\nSource: the survey, 2020\nAll rights reserved\n",
    "padded footer": CLEAN + ",,,\nMeasured in the spring,,,\n,,,\n",
    "serial monitor": "".join(f"09:30:00.250 -> {line}\n" for line in CLEAN.splitlines()),
    "row count": CLEAN + "(4 rows)\n",
    "some trailing separators": CLEAN.replace("bad\n", "bad,,\n", 1),
    "fenced": f"```csv\n{CLEAN}```\n",
    "markdown": "".join(f"| {line} |\n" for line in CLEAN.splitlines())
    .replace(",", " | ")
    .replace("label |\n", "label |\n|---|---:|---|---|\n"),
    "psql": CLEAN.replace(",", " | ").replace("label\n", "label\n---+---+---+---\n") + "(4 rows)\n",
    "arff with both quotes": ARFF.replace("'New York',good", '"New York",good'),
    "sparse arff": ARFF[: ARFF.index(" -1.5")]
    + "{0 -1.5, 1 1200.25}\n{0 2.25,1 30.5,2 Zürich,3 bad}\n{0 ?,1 4500.75,2 'New York'}\n"
    + "0.125,8.5,Zürich,bad",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_parses_to_the_same_cells(read_content, variant):
    assert_expected_table(read_content(VARIANTS[variant]))


@pytest.mark.parametrize("title", ["", "Report\n", "Report,,,\n"])
def test_without_a_header_columns_are_numbered_and_no_row_is_lost(read_content, title):
    assert_expected_table(read_content(title + CLEAN.split("\n", 1)[1]), ["1", "2", "3", "4"])


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("a,b,yes\nb,a,no\na,b,no\nb,b,yes\n", ["1", "2", "3"], 4),
        ("x,y,z\nb,a,no\na,b,no\nb,b,yes\n", ["x", "y", "z"], 3),
        ("0,1,target\n0.5,3,1\n0.7,2,0\n", ["0", "1", "target"], 2),
        ('"x","y"\n"1",0.5,3\n"2",0.7,2\n', ["1", "x", "y"], 2),
        ("1.5,2.5,cat\n", ["1", "2", "3"], 1),
        ("x\n1.5\n2.5\n", ["x"], 2),
        ("x,y\n1,2\n?,?\n3,4\n", ["x", "y"], 3),
        (",0,1\n0,0.5,3.5\n1,0.7,2.5\n", ["unnamed: 0", "0", "1"], 2),
        ("0,1,2\n0.5,3.5,1\n0.7,2.5,0\n", ["0", "1", "2"], 2),
        ("0,1,2\n5,3,1\n7,2,0\n", ["1", "2", "3"], 3),
        ("a,b,a,a\n1,2,3,4\n", ["a", "b", "a (2)", "a (3)"], 1),
        ("# x y\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", ["x", "y"], 2),
        ("# from the logger\n1 2\n3 4\n", ["1", "2"], 2),
        ("x,k,y\n1.5,n=3,a\n2.5,n=4,b\n3.5,n=3,a\n", ["x", "k", "y"], 3),
        ("#,x\n1,5\n2,6\n", ["#", "x"], 2),
        ("colour,x\n#ff0000,5\n#00ff00,6\n#0000ff,7\n", ["colour", "x"], 3),
        ('"two\nlines",x\n"a\n\n# b",1\n"c,d",2\n', ["two\nlines", "x"], 2),
        ('size,x\n5" pipe,1\n7" pipe,2\n', ["size", "x"], 2),
        ("12 kg,cat\n15 kg,dog\n11 kg,cow\n", ["1", "2"], 3),
        ("weight\n12 kg\n15 kg\n11 kg\n", ["weight"], 3),
        ("town\nNew York\nParis\nSan Jose\nRome\n", ["town"], 4),
        ("town,x\nRome,1\nParis,2\nNew York City,\n", ["town", "x"], 3),
        ("x,y\nabout five,a\n1,a\n2,b\n3,b\n4,b\n5,a\n6,b\n", ["x", "y"], 7),
        ("is,x,y\nPoor,2,55.5\nGood,4,101\nAverage,3,70.2\n", ["is", "x", "y"], 3),
        ("is,x\nLow,1\nAverage,2\nHigh,3\nAverage,2\n", ["is", "x"], 4),
        ("x\ty\n---\t---\n1\t2\n---\t---\n3\t4\n", ["x", "y"], 3),
        ("x,y\n-,-\n1,-\n3,4\n5,6\n", ["x", "y"], 4),
        ("what,x\nPartial,1\nNone,2\nTotal,7\n", ["what", "x"], 3),
        ("x,y\n1,1\n1,1\n2,2\n4,4\n8,8\n16,16\n", ["x", "y"], 6),
        ("x,y\n1,7\n2,6\n3,5\n4,4\n5,3\n15,25\n", ["x", "y"], 5),
        ("sea level (m)\n1.5\n2.5\n", ["sea level (m)"], 2),
        (",A17\n,A23\n-8.5,A31\n3.5,A12\n", ["1", "2"], 4),
        (",town\n0,Rome\n1,Paris\n", ["1", "town"], 2),
        ("Report,,\nSpring,,\na,b,c\n1,2,3\n4,5,6\n", ["a", "b", "c"], 2),
        ("cat,,,,\ndog,1,2,3,4\ncat,1,2,3,5\n", ["1", "2", "3", "4", "5"], 3),
    ],
)
def test_header_and_row_count(read_content, text, names, row_count):
    table = read_content(text)
    assert (list(table.columns), len(table)) == (names, row_count)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data rows"),
        ("a,b\n", "no data rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells, where the table has 3"),
        ("a,b,c\n0,1,2,3\n4,5,6\n6,7,8\n", "line 2 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7\n8\n", "line 4 has 1 cell, .*pad=True"),
        ("a,b,c\nx,2,3\ny,5,6\nNew York,7\nz,8,9", "line 4 has 2 cells"),
        ("a,b,c\n1,2\n3,4\n", "3 names above rows of 2 cells: set pad=True"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3 opens a quote that never closes"),
        ("x\n1,5\n2,5\n", "decimal=',' or separator=','"),
        ("a;b\n1.234;5\n987;6\n", "the point in '1.234' .* decimal="),
        ('[{"a": 1, "b": 2}]', "this is JSON"),
        ("1 1:0.5 2:3 4:1\n-1 1:0.2 3:1 4:2\n", "LIBSVM"),
        (b"PAR1\x15\4\0\0", "this is Parquet"),
        (gzip.compress(CLEAN.encode())[:-9], "truncated"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "workbook is damaged"),
        ("a;b\n1,234;5\n2,345;6\n", "decimal="),
        ("oops,7,3\n1,2,3\n4,5,6\n", "header=True or header=False"),
        (b"\x89PNG\0\0\1\2" * 9, "not text"),
        (b"PK\x03\x04 cut short", "zip"),
        (
            "@relation r\n@attribute a real\n@data\n{1 1}\n",
            "line 4 has attribute index 1; the valid range is 0 to 0",
        ),
        ("@relation r\n@attribute a real\n@data\n{0 1", "line 4 is truncated"),
        ("@relation r\n@attribute a real\n@data\n%\n1,2\n", "line 5 has 2 cells"),
    ],
)
def test_invalid_or_ambiguous_file_raises_with_the_cause(read_content, content, message):
    with pytest.raises(ValueError, match=message):
        read_content(content)


def test_errors_and_notes_keep_their_options_for_the_command_line(read_content, notes):
    with pytest.raises(ValueError) as raised:
        read_content("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert Option("pad", True) in get_parts(raised.value)
    read_content("x\n1\n\n2\n")
    assert Option("keep_blank_rows", True) in get_parts(notes[0])


def test_options_resolve_ambiguity(read_content):
    assert read_content("a;b\n1,234;5\n2,345;6\n", decimal=",")["a"].tolist() == [1.234, 2.345]
    assert read_content("a;b\n1,234;5\n2,345;6\n", decimal=".")["a"].tolist() == [1234, 2345]
    assert list(read_content("oops,7,3\n1,2,3\n", header=True)) == ["oops", "7", "3"]
    assert list(
        read_content("łza:b\n1:2\n".encode("cp1250"), encoding="cp1250", separator=":")
    ) == [
        "łza",
        "b",
    ]


def test_short_rows_are_padded_on_request(read_content):
    table = read_content("a,b,c\n1,2\n3,4,5\n6\n", pad=True)
    np.testing.assert_equal(table.to_numpy(), [[1, 2, np.nan], [3, 4, 5], [6, np.nan, np.nan]])
    assert read_content("a,b,c\n1,2\n3,4\n", pad=True)["b"].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("text", "options", "values", "note"),
    [
        ('x\n1\n""\n2\n?\n""\nNA\n', {}, [1, None, 2, None, None, None], None),
        ('""\n1\n2\n', {}, [None, 1, 2], None),
        ("x,\n1,\n,\n2,\n,\n", {}, [1, None, 2, None], None),
        ("x\n1\n\n2\n\n", {}, [1, 2], "2 blank rows, from line 3"),
        ("x\n1\n\n2\n\n", {"keep_blank_rows": True}, [1, None, 2, None], None),
        ("x,y\n1,2\n,\n3,4\n,\n", {}, [1, 3], "1 blank row, from line 3"),
        ("x,y\n1,2\n,\n3,4\n", {"keep_blank_rows": True}, [1, None, 3], None),
        ("x,y\n1,\n,\n,4\n5,6\n", {}, [1, None, None, 5], None),
        ("x,y\n1,2\n\n3,4\n,\n\n", {}, [1, 3], None),
        ("x\n1,5\n2\n3,25\n", {}, [1.5, 2, 3.25], None),
        ("x\n1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5], None),
        ("Title\n1,5\n2,5\n", {"separator": ","}, [1, 2], "1 line of non-data text"),
        ("x,y\n1,2\n3,4\nTotal,6\n", {}, [1, 3], "1 row of totals"),
        ("x,y\n1,2\n3,4\n\nSource: us\n", {}, [1, 3], "from line 5"),
    ],
)
def test_skipped_rows_produce_a_note(read_content, notes, text, options, values, note):
    column = read_content(text, **options).iloc[:, 0]
    np.testing.assert_equal(column.to_numpy(float), np.array(values, float))
    assert [note in actual for actual in notes] == ([True] if note else [])


@pytest.mark.parametrize("row_count", [8, 300])
@pytest.mark.parametrize("decimal_comma", [False, True])
def test_units_in_cells_give_the_same_model(read_content, notes, row_count, decimal_comma):
    clean = create_plant_table(row_count)[["size", "kind"]]
    with_units = clean.assign(size=clean["size"].map("{} cm".format, na_action="ignore"))
    text = with_units.to_csv(index=False, sep=";")
    table = read_content(text.replace(".", ",") if decimal_comma else text)
    trained = train(table, **NO_SEARCH_SETTINGS)
    assert "parsed 'size' as numbers in cm" in trained.notes and not notes
    model = trained.model
    assert model.encoding.units == {"size": "cm"}
    assert (
        replace(model, encoding=replace(model.encoding, units={}))
        == train(clean, **NO_SEARCH_SETTINGS).model
    )
    assert model.predict(table[:1]) == model.predict(clean[:1])


def test_boolean_column_accepts_numbers_at_prediction():
    table = pd.DataFrame({"on": [True, False] * 20, "y": ["a", "b"] * 20})
    assert train(table, **NO_SEARCH_SETTINGS).model.predict([[1], [0]]).tolist() == ["a", "b"]


def test_keep_blank_rows_keeps_totals(read_content):
    assert len(read_content("x,y\n1,2\n3,4\nTotal,6\n", keep_blank_rows=True)) == 3


def test_date_and_midnight_timestamp_are_one_category():
    table = pd.DataFrame({"day": ["2020-01-02", "2020-01-03"] * 20, "y": ["a", "b"] * 20})
    model = train(table.assign(day=table.day + " 00:00:00"), **NO_SEARCH_SETTINGS).model
    assert model.predict(table).tolist() == table.y.tolist()


@pytest.mark.parametrize("column", ["mass", "length"])
@pytest.mark.parametrize("row_count", [1, 40])
def test_model_rejects_a_different_unit(tmp_path, column, row_count):
    sizes = pd.Series(np.arange(40) / 4)
    table = pd.DataFrame({"mass": sizes.map("{} kg".format), "length": sizes.map("{} m".format)})
    train(table, **NO_SEARCH_SETTINGS).model.save(tmp_path / "model")
    other = table.assign(**{column: sizes.map("{} oz".format)})[:row_count]
    with pytest.raises(ValueError, match=f"'{column}' is in oz, and the model learned it in"):
        score(Model.load(tmp_path / "model"), other)


@pytest.mark.parametrize(
    ("template", "typo", "message"),
    [
        ("{} kg", "7 g", "'7 g' in row 31 of column 'x' is not a number in kg"),
        ("{} kg", "7", "'7' in row 31 of column 'x' is not a number in kg"),
        ("{}", "7k", "'7k' in row 31 of column 'x' is not a number"),
        ("{},5", "about 7", "'about 7' in row 31 of column 'x' is not a number"),
    ],
)
def test_typo_in_a_numeric_column_is_reported(read_content, template, typo, message):
    lines = [f"{template.format(index)};{'ab'[index % 2]}\n" for index in range(30)]
    with pytest.raises(ValueError, match=message):
        train(read_content("".join(["x;y\n", *lines, f"{typo};a\n"])), **NO_SEARCH_SETTINGS)


def test_recurring_names_with_digits_remain_classes(read_content):
    table = read_content("x,drive\n" + "1,2WD\n2,4WD\n" * 5)
    assert train(table, **NO_SEARCH_SETTINGS).model.encoding.target.classes == ("2WD", "4WD")


def test_later_batches_parse_like_the_first(read_content, small_batches):
    lines = [f'{index},"${index * 1000.25:,}",' for index in range(3000)]
    lines[2500:2503] = ["?,(5),true", "# a comment", '2502,-,"two\nlines"']
    table = read_content("a,b,c\n" + "\n".join(lines))
    np.testing.assert_equal(
        table[2499:2503].to_numpy().tolist(),
        [
            [2499, 2499624.75, np.nan],
            [np.nan, -5, "true"],
            [2502, np.nan, "two\nlines"],
            [2503, 2503625.75, np.nan],
        ],
    )
    with pytest.raises(ValueError, match="line 3003 has 2 cells"):
        read_content("a,b,c\n" + "\n".join([*lines, "1,2", "1,2,3"]))


def test_none_is_missing_in_a_numeric_column_and_a_category_in_text(read_content):
    table = read_content("a,b\n1,none\nnone,some\n")
    assert table["a"].isna().tolist() == [False, True]
    assert table["b"].tolist() == ["none", "some"]


def test_equivalent_spellings_have_the_same_key():
    for spellings in (["Yes ", "YES", "yes."], [1, 1.0, "01"], [0.5, ".50"]):
        assert len(set(map(cells.normalise_key, spellings))) == 1
    assert len(set(map(cells.normalise_key, [1, -1, 10, 0.1, "1a"]))) == 5


def test_a_column_is_found_by_name_spelling_or_number():
    table = pd.DataFrame(columns=["x", "X", "Class", "end"])
    selectors = ["X", "x", "class", 3, "3", None]
    assert [find_column(table, selector) for selector in selectors] == [
        "X",
        "x",
        "Class",
        "Class",
        "Class",
        "end",
    ]
    with pytest.raises(ValueError, match="no column 'y'; the columns are 'x'"):
        find_column(table, "y")
