"""Seeded property tests of external input: model files, the board's replies, and tables."""

import functools
import json
import zlib
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pdelta import Model, read_table, resume, train
from pdelta.data import cells
from pdelta.hdl.serial import protocol
from pdelta.host.session import LinkError, Request, Session
from tests.data.test_table import VARIANTS
from tests.helpers.tables import NO_SEARCH_SETTINGS, create_hill_table, create_plant_table


def configure_search(example_count):
    return settings(
        max_examples=example_count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "file"


MODEL_CASES = {
    "classification": (create_plant_table, NO_SEARCH_SETTINGS | {"cores": 3, "samples": 50}),
    "regression": (
        create_hill_table,
        NO_SEARCH_SETTINGS | {"cores": 3, "samples": 50, "rule": "pdelta"},
    ),
    "layers": (create_plant_table, {"layers": (3, 2), "samples": 50, "ramps": 0}),
    "taps": (create_hill_table, {"layers": (2,), "taps": 3, "samples": 50}),
}
NAMES = st.lists(st.text(min_size=1), min_size=4, max_size=4, unique_by=cells.normalise_key).filter(
    lambda names: all(
        cells.clean_text(name) and not cells.normalise_key(name).isdecimal() for name in names
    )
)


@configure_search(12)
@given(st.sampled_from(list(MODEL_CASES)), NAMES, st.integers(0, 200), st.integers(0, 2**32 - 1))
def test_saved_model_loads_and_resumes_identically(path, case, names, samples, seed):
    create_table, model_settings = MODEL_CASES[case]
    table = create_table(19, seed)
    table.columns = names[: table.shape[1]]
    model = train(table, seed=seed, **model_settings | {"samples": samples}).model
    model.save(path)
    loaded = Model.load(path)
    assert loaded == model
    assert resume(loaded, table, 30).model == resume(model, table, 30).model


@functools.cache
def serialise_model(case):
    create_table, model_settings = MODEL_CASES[case]
    return json.dumps(train(create_table(19), **model_settings).model.to_dict())


def assert_valid_or_rejected(path, case):
    """A file that loads must round-trip, and must either predict or name the offending column."""
    try:
        model = Model.load(path)
    except ValueError as error:
        assert str(path) in str(error) and "\n" not in str(error)
        return
    model.save(path)
    assert Model.load(path) == model
    try:
        predictions = model.predict(MODEL_CASES[case][0](5).to_numpy())
    except ValueError as error:
        assert "column" in str(error)
    else:
        assert len(predictions) == 5


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 70) | st.integers() | st.floats() | st.text("a1"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a"), inner, max_size=2),
    max_leaves=3,
)


@configure_search(250)
@given(st.sampled_from(list(MODEL_CASES)), st.randoms(use_true_random=True), JSON_VALUES)
def test_model_with_a_mutated_field_is_valid_or_rejected(path, case, rng, value):
    document = node = json.loads(serialise_model(case))
    while True:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        nested = [key for key in keys if node[key] and isinstance(node[key], dict | list)]
        key = rng.choice([*keys, *nested * 3])
        if key not in nested or rng.random() < 0.1:
            break
        node = node[key]
    change = rng.random()
    if change < 0.1:
        del node[key]
    elif change < 0.2 and isinstance(node, dict):
        node[str(value)] = value
    else:
        node[key] = value
    path.write_text(json.dumps(document))
    assert_valid_or_rejected(path, case)


@configure_search(80)
@given(
    st.sampled_from(list(MODEL_CASES)), st.floats(0, 1), st.integers(0, 50), st.binary(max_size=3)
)
def test_model_with_mutated_bytes_is_valid_or_rejected(
    path, case, relative_offset, deleted_count, inserted
):
    content = bytearray(serialise_model(case).encode())
    start = int(relative_offset * len(content))
    content[start : start + deleted_count] = inserted
    path.write_bytes(content)
    assert_valid_or_rejected(path, case)


class FakeSerialPort:
    """A serial port and its device, written from docs/serial.md. A request's result is its body.

    Each reply passes through the next of `faults`, and arrives in chunks of `chunk_size` bytes.
    """

    name = "line"

    def __init__(self, faults, chunk_size):
        self.faults, self.chunk_size, self.ticks = iter(faults), chunk_size, count()
        self.transmit_buffer, self.receive_buffer = bytearray(), bytearray()
        self.expected_sequence, self.result_cache, self.executed = 0, {}, []

    def read_clock(self):
        return next(self.ticks) * 1e-4

    @property
    def in_waiting(self):
        return min(self.chunk_size, len(self.receive_buffer))

    def read(self, size):
        chunk, self.receive_buffer = self.receive_buffer[:size], self.receive_buffer[size:]
        return bytes(chunk)

    def write(self, data):
        self.transmit_buffer += data
        while (sent := self.transmit_buffer.lstrip(b"\xff")) and len(sent) >= (
            end := 2 * sent[0] + 7
        ):
            content, self.transmit_buffer = sent[1 : end - 4], sent[end:]
            assert zlib.crc32(content).to_bytes(4, "little") == sent[end - 4 : end]
            header, size, *body = content[::-1]
            reply = self.create_reply(header, size + 1, bytes(body))
            reply += zlib.crc32(reply).to_bytes(4, "little")
            self.receive_buffer += next(self.faults, bytes)(reply)

    def create_reply(self, header, size, body):
        command, sequence = divmod(header, 64)
        if sequence == self.expected_sequence and size != 3:
            self.expected_sequence = (sequence + 1) % 64
            if command == protocol.Command.HELLO:
                descriptor = {"clocks_per_bit": 4, "unit_bits": 1, "revision": protocol.REVISION}
                body = protocol.DEVICE_DESCRIPTOR.const(descriptor).as_bits().to_bytes(4)
            else:
                self.executed.append(body[:size])
            self.result_cache[sequence] = body
        result = self.result_cache.get(sequence, b"")[:size].ljust(size, b"\0")
        return bytes([header, 64 + self.expected_sequence]) + result


def create_bit_flip(bit):
    return lambda reply: (int.from_bytes(reply) ^ 1 << bit % (8 * len(reply))).to_bytes(len(reply))


FAULTS = st.one_of(
    st.just(bytes),
    st.just(lambda reply: reply * 2),
    st.integers(0, 400).map(create_bit_flip),
    st.integers(0, 12).map(lambda length: lambda reply: reply[:length]),
    st.integers(0, 12).map(lambda length: lambda reply: reply[:length] + reply),
    st.integers(0, 8).map(
        lambda deleted_count: lambda reply: reply[:deleted_count] + reply[deleted_count + 1 :]
    ),
    st.binary().map(lambda noise: lambda reply: noise + reply),
)
BODIES = st.lists(st.binary(min_size=4, max_size=32), min_size=1, max_size=5)


@configure_search(40)
@given(BODIES, st.integers(1, 30), st.lists(FAULTS, max_size=30), st.integers(1, 50))
def test_the_host_gets_each_result_once_and_in_order(bodies, round_count, faults, chunk_size):
    bodies = [
        bytes([round_index]) + body[1:] for round_index in range(round_count) for body in bodies
    ]
    port = FakeSerialPort(faults, chunk_size)
    session = Session(port, 1_000_000, 60, port.read_clock)
    requests = [Request(protocol.Command.SAMPLES, body, 1, len(body)) for body in bodies]
    assert list(session.exchange(requests)) == bodies == port.executed


@configure_search(30)
@given(st.binary(min_size=1, max_size=300), st.integers(1, 50))
def test_host_never_accepts_noise_as_a_reply(noise, chunk_size):
    port = FakeSerialPort((lambda reply: reply[:1] + noise for _ in count()), chunk_size)
    with pytest.raises(LinkError, match="not as a pdelta board"):
        Session(port, 1_000_000, 0.01, port.read_clock)


TOKENS = [
    token.encode() for token in [*",;\t|\n\r\"' #.1a?\\{%", "---", "Total", "kg", "\ufeff", ""]
]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(TOKENS)), max_size=4)


@configure_search(80)
@given(st.sampled_from(list(VARIANTS)), EDITS)
def test_mutated_table_is_read_or_rejected_in_one_line(path, variant, edits):
    content = bytearray(
        VARIANTS[variant].encode() if isinstance(VARIANTS[variant], str) else VARIANTS[variant]
    )
    for relative_offset, deleted_count, inserted in edits:
        start = int(relative_offset * len(content))
        content[start : start + deleted_count] = inserted
    path.write_bytes(content)
    try:
        assert len(read_table(path, tell=str))
    except ValueError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)


@configure_search(6)
@given(st.integers(0, 2**32 - 1), st.sampled_from(".,"))
def test_column_fast_path_equals_cell_parsing(seed, decimal):
    rng = np.random.default_rng(seed)
    parts = [
        ["", "", "-", "−", "(", "$", "-€ ", "USD ", "x"],
        ["0", "7", "1,204", "30.500", "12 345", "9,00,000", "", "７"],
        ["", "", ".5", ",25", ".0", "e3"],
        ["", "", "%", " €", ")", "-", " kg"],
    ]
    texts = sorted(
        {
            "".join(row)
            for row in zip(*(rng.choice(choices, 5000) for choices in parts), strict=True)
        }
    )
    texts += [str(number) for number in range(2000)]
    values, is_text = cells.parse_column(pd.Series(texts), decimal)
    expected = [cells.parse_number(text, decimal) for text in texts]
    np.testing.assert_array_equal(values, np.array(expected, float))
    assert is_text.tolist() == [value is None for value in expected]
