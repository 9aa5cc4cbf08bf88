"""Labels stay as written, one reading holds for a column, and a model keeps its reading."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

from pdelta import Model, PDeltaRegressor, score, train
from pdelta.cli import main
from pdelta.model.prediction import predict
from tests.helpers.tables import NO_SEARCH_SETTINGS

SETTINGS = NO_SEARCH_SETTINGS | {"ramps": 0}
UNTRAINED = SETTINGS | {"samples": 0}


def format_table(separator=",", **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_categories(categories, repeats=20):
    """Return a table whose class is determined by the category in its column x."""
    classes = [f"class {index}" for index in range(len(categories))]
    return format_table(x=categories * repeats, y=classes * repeats)


def convert_to_version_2(model):
    document = copy.deepcopy(model.to_dict()) | {"version": 2}
    del document["encoding"]["notation"], document["encoding"]["target"]["spellings"]
    return Model.from_dict(document)


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (["1.1", "1.10", "1.2"], ","),
        (["1,1", "1,10", "1,2"], ";"),
        (["001", "002", "010"], ","),
        (["01", "1", "001"], ","),
        (["-1", "+1"], ","),
        (["0.0", "1.0", "2.0"], ","),
        (["0.50", "0.75"], ","),
        (["1e3", "2e3"], ","),
        (["0x0A", "0x0B", "0x10"], ","),
        (["5%", "10%"], ","),
        (["true", "false"], ","),
        (["AA", "Aa", "aa"], ","),
        (["<=50K", ">50K"], ","),
    ],
)
def test_predict_prints_labels_as_written(read_content, tmp_path, capsys, labels, separator):
    table = read_content(format_table(separator, x=[*range(len(labels))] * 9, y=labels * 9))
    model = train(table, **SETTINGS | {"ramps": 2}).model
    is_formatted = labels[0] in ("0x0A", "5%")
    assert model.predict(table).tolist() == (labels * 9 if is_formatted else table["y"].tolist())
    assert score(model, table).score == 1
    model.save(tmp_path / "model")
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "table")]) == 0
    assert capsys.readouterr().out.replace('"', "").split()[1:] == labels * 9


@pytest.mark.parametrize(
    "categories",
    [
        ["AA", "Aa", "aa", "Bb"],
        ["AABB", "AaBb", "aabb"],
        ["CO", "Co", "Fe"],
        ["a", "A", "b"],
        ["mPa", "MPa", "bar"],
        ["3.1", "3.10", "3.9"],
    ],
)
def test_spellings_that_may_be_distinct_are_kept_apart(read_content, categories):
    table = read_content(format_categories(categories))
    result = train(table, **UNTRAINED)
    assert sorted(result.model.encoding.categories["x"]) == sorted(categories)
    assert any("kept apart" in note for note in result.notes)
    codes = result.model.encode_inputs(table)[: len(categories)]
    assert len(np.unique(codes, axis=0)) == len(categories)
    for category, expected in zip(categories, codes, strict=True):
        row = read_content(f"x\n{category}\n", header=True)
        assert (result.model.encode_inputs(row) == expected).all()


@pytest.mark.parametrize(
    "spellings", [["Yes", "yes", "YES"], ["No", "NO", "no"], ["Y", "y"], ["iPhone", "IPHONE"]]
)
def test_cases_of_a_word_are_one_category_unless_declared(read_content, spellings):
    text = format_categories([spellings[0], *spellings, "other"])
    result = train(read_content(text), **UNTRAINED)
    assert set(result.model.encoding.categories["x"]) == {spellings[0], "other"}
    assert any("text='x' keeps them apart" in note for note in result.notes)
    model = train(read_content(text, text="x"), **UNTRAINED).model
    assert set(model.encoding.categories["x"]) == {*spellings, "other"}


@pytest.mark.parametrize("categories", [["1 EUR", "2 EUR"], ["0x10", "0x20"], ["1,5", "2,5"]])
def test_categories_match_cells_that_read_as_numbers(read_content, categories):
    text = format_table(";", x=categories * 20, y=["a", "b"] * 20)
    model = train(read_content(text, text=["x"]), **SETTINGS).model
    table = read_content(text)
    assert table["x"].dtype.kind == "f"
    for stored in (model, convert_to_version_2(model)):
        assert stored.predict(table).tolist() == ["a", "b"] * 20


def test_lower_case_categories_of_an_old_model_still_merge(read_content):
    model = convert_to_version_2(
        train(read_content(format_categories(["aa", "bb"])), **SETTINGS).model
    )
    assert model.predict(read_content("x\nAA\nAa\nBb\n")).tolist() == ["class 0"] * 2 + ["class 1"]


@pytest.mark.parametrize("row_count", [250, 2500])
@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("0", ["3,249", "3,250"], [0, 3.249, 3.25]),
        ("2000", ["3,249"], [2000, 3.249]),
        ("1,234", ["2,5"], [1.234, 2.5]),
        ("1,234", ["2,500.5"], [1234, 2500.5]),
        ("1.234", ["2.500,5"], [1234, 2500.5]),
        ("7", ["0.5", "-"], [7, 0.5, np.nan]),
        ("007", ["none", "A7"], ["007", "none", "A7"]),
        ("1.1", ["1.10"], ["1.1", "1.10"]),
    ],
)
def test_late_rows_decide_for_the_column(
    read_content, small_batches, row_count, first, later, expected
):
    column = [first] * row_count + later
    text = format_table(";", n=range(len(column)), x=column, y=["a"] * len(column))
    values = read_content(text)["x"].tolist()
    np.testing.assert_equal(values, expected[:1] * row_count + expected[1:])


def test_old_model_keeps_late_commas_as_thousands(read_content):
    text = format_table(";", x=["0"] * 250 + ["3,249", "3,250"] * 9, y=["a"] * 250 + ["b"] * 18)
    for decimal in ".,":
        table = read_content(text, decimal=decimal)
        model = convert_to_version_2(train(table, **UNTRAINED).model)
        assert (model.encode_inputs(read_content(text)) == model.encode_inputs(table)).all()


def test_late_ambiguous_comma_raises(read_content):
    with pytest.raises(ValueError, match="the comma in '3,249' may be"):
        read_content(format_table(";", x=[*range(500, 800), "3,249"], y=["a"] * 301))


@pytest.mark.parametrize("header", ["", "level\n"])
def test_one_column_of_decimal_commas(read_content, notes, header):
    values = np.round(20 + np.sin(np.arange(60)), 2)
    table = read_content(header + "".join(f"{value:.2f}\n" for value in values).replace(".", ","))
    assert table.to_numpy().tolist() == values[:, None].tolist()
    assert "separator=','" in notes[0]


def test_two_integers_per_line_are_two_columns_or_ambiguous(read_content):
    for second in (lambda index: index % 2, lambda index: 500 + index):
        text = "".join(f"{400 + index},{second(index)}\n" for index in range(60))
        assert read_content(text).shape == (60, 2)
    with pytest.raises(ValueError, match="may be one number or two"):
        read_content("".join(f"20,{index % 10}\n" for index in range(60)))


@pytest.mark.parametrize(("bound", "decimal"), [("<5", "."), ("< 5,0", ","), ("≤5", ".")])
def test_bounds_are_read_as_their_limits(read_content, bound, decimal):
    levels = np.arange(120) % 60 / 2 - 10.25
    labels = np.where(levels > 10, "high", "low")
    written = [str(level).replace(".", decimal) if level > 5 else bound for level in levels]
    result = train(read_content(format_table(";", x=written, y=labels)), **SETTINGS)
    assert result.model == train(pd.DataFrame({"x": levels.clip(5), "y": labels}), **SETTINGS).model
    assert any("in row 1 of column 'x'" in note for note in result.notes)
    assert result.model.predict(read_content(f"x;y\n{bound};low\n")).tolist() == ["low"]


def test_frequent_word_among_numbers_raises_until_it_is_declared(read_content):
    text = format_table(x=[*np.arange(30) / 4, *["ERR"] * 30], y=["a"] * 30 + ["b"] * 30)
    with pytest.raises(ValueError, match=r"'ERR' in row 31 of column 'x'.*missing='ERR'.*text='x'"):
        train(read_content(text), **SETTINGS)
    model = train(read_content(text, missing="ERR"), **SETTINGS).model
    assert score(model, read_content(text)).score == 1


def test_model_keeps_a_numeric_missing_value_marker(read_content):
    text = format_table(x=[*range(30), "-999.0"], y=["a", "b"] * 15 + ["a"])
    table = read_content(text, missing=["-999"])
    assert table["x"].isna().tolist() == [False] * 30 + [True]
    model = train(table, **UNTRAINED).model
    assert (model.encode_inputs(read_content(text)) == model.encode_inputs(table)).all()


@pytest.mark.parametrize("template", ["[{}", "T {}", "{}±0.1"])
def test_text_around_numbers_raises(read_content, template):
    column = [template.format(index + 0.5) for index in range(20)] * 3
    with pytest.raises(ValueError, match=r"in row 1 of column 'x' has text around a number"):
        train(read_content(format_table(x=column, y=["a", "b"] * 30)), **UNTRAINED)


def test_prefixed_hexadecimal_is_numeric(read_content):
    assert read_content("x,y\n0x7fc,a\n0X10,b\n")["x"].tolist() == [0x7FC, 0x10]


def test_bare_hexadecimal_must_be_declared_once(read_content):
    codes = np.arange(0x0E0, 0x1F0, 3)
    text = format_table(x=[f"{code:03x}" for code in codes], y=np.where(codes > 0x160, "hi", "lo"))
    with pytest.raises(ValueError, match=r"row 5 of column 'x' may be hexadecimal: set hex='x'"):
        train(read_content(text), **SETTINGS)
    table = read_content(text, hex="x")
    assert table["x"].tolist() == codes.tolist()
    model = Model.from_dict(json.loads(json.dumps(train(table, **SETTINGS).model.to_dict())))
    expected = model.encode_inputs(pd.DataFrame({"x": [0x100, 0x1E2]}))
    for content, options in [("100\n1e2", {}), ("100\n1e2", {"hex": 1}), ("0x100\n0x1e2", {})]:
        assert (model.encode_inputs(read_content(f"x\n{content}\n", **options)) == expected).all()
    with pytest.raises(ValueError, match="'12g' in row 1 of column 'x' is not a hexadecimal"):
        read_content("x\n12g\n", hex="x", header=True)


def test_codes_of_letters_and_digits_are_categories(read_content):
    table = read_content(format_categories([f"c{index}" for index in range(20)]))
    assert len(train(table, **UNTRAINED).model.encoding.categories["x"]) == 20


@pytest.mark.parametrize(
    ("template", "scale", "expected"), [("{}", 100, 90), ("{}", 1, 0.9), ("{}%", 500, 0.9)]
)
def test_percentages_are_read_in_the_scale_of_training(read_content, template, scale, expected):
    column = [template.format(index * scale / 50) for index in range(51)]
    table = read_content(format_table(x=column, y=range(51)))
    estimator = PDeltaRegressor(**UNTRAINED).fit(table[["x"]], table["y"])
    for model in (train(table, **UNTRAINED).model, estimator.model_):
        codes = model.encode_inputs([[expected]])
        assert model.encode_inputs(read_content("x\n90%\n")) == codes
        assert model.encode_inputs(pd.DataFrame({"x": ["90%"]})) == codes


def test_percentages_among_bare_ones_have_their_scale(read_content):
    text = format_table(x=[*range(50), 90], y=["a", "b", "c"] * 17)
    model = train(read_content(text), **UNTRAINED).model
    mixed = read_content(text.replace("90,", "90%,"))
    assert train(mixed, **UNTRAINED).model == model
    assert (model.encode_inputs(mixed) == model.encode_inputs(read_content(text))).all()
    old = convert_to_version_2(model)
    assert old.encode_inputs(mixed)[-1] == old.encode_inputs([[0.9]])
    assert "is read as 0.9" in predict(old, read_content("x\n90%\n")).notes[0]


@pytest.mark.parametrize("separator", ["\n", "\n\n", ",\n"])
def test_blank_lines_separate_recordings(read_content, separator):
    rng = np.random.default_rng(0)
    blocks = ["".join(f"{x:.3f},{label}\n" for x in rng.normal(size=20)) for label in "abab"]
    table, settings = read_content("x,y\n" + separator.join(blocks)), UNTRAINED | {"taps": 4}
    model = train(table, **settings).model
    grouped = table.reset_index(drop=True).assign(take=np.arange(80) // 20)
    expected = train(grouped, "y", group="take", **settings).model
    assert (model.encode_inputs(table) == expected.encode_inputs(grouped)).all()
    assert (model.encode_inputs(table[30:]) == expected.encode_inputs(grouped[30:])).all()
    assert convert_to_version_2(model).encode(table).recordings is None
    assert not train(table, **UNTRAINED).model.encoding.notation.has_recordings


@pytest.mark.parametrize("blank_rows", [[30], range(60)])
def test_stray_blank_lines_do_not_separate_recordings(read_content, blank_rows):
    lines = ["\n" * (row in blank_rows) + f"{row * 7 % 11},{row % 5}\n" for row in range(60)]
    model = train(read_content("x,y\n" + "".join(lines)), taps=4, **UNTRAINED).model
    assert not model.encoding.notation.has_recordings
