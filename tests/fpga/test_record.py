"""The validation of build.json."""

import json
from dataclasses import asdict

import pytest

from pdelta.fpga.record import read_build_record, read_built_folding
from pdelta.hdl import Folding, LocalFolding

RECORD = {"board": "icestick", "bitstream": "pdelta.bin", "programmer": "", "baud": 9600}


@pytest.mark.parametrize("folding", [Folding(lanes=2, dsps=3), LocalFolding(lanes=2)], ids=repr)
def test_a_record_gives_its_keys_and_its_folding(folding, tmp_path):
    record = RECORD | {"folding": asdict(folding), "luts": 1000}
    (tmp_path / "build.json").write_text(json.dumps(record))
    assert read_build_record(tmp_path) == record
    assert read_built_folding(tmp_path) == folding


@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [
        (read_build_record, "{", "invalid JSON"),
        (read_build_record, "[]", "the top level must be an object, not []"),
        (read_build_record, "{}", "the key 'board' is missing"),
        (
            read_build_record,
            json.dumps(RECORD | {"baud": "9600"}),
            "baud must be a valid integer, not '9",
        ),
        (read_built_folding, json.dumps(RECORD), "the key 'folding' is missing"),
        (
            read_built_folding,
            '{"folding": {"lanes": 1.5}}',
            "folding.lanes must be a valid integer",
        ),
        (read_built_folding, '{"folding": {"rows": 1}}', "the key 'folding.rows' is unknown"),
    ],
)
def test_a_damaged_record_is_rejected_in_one_line(read, text, expected, tmp_path):
    (tmp_path / "build.json").write_text(text)
    with pytest.raises(ValueError) as error:
        read(tmp_path)
    (line,) = str(error.value).splitlines()
    assert line.startswith(f"{tmp_path / 'build.json'} is damaged: {expected}")
