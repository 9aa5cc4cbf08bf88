import pytest

from pdelta import read_table


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read_content(tmp_path, notes):
    def read_content(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, tell=notes.append, **options)

    return read_content


@pytest.fixture
def small_batches(monkeypatch):
    """Parse 1,000 rows at a time, as if the table were large."""
    monkeypatch.setattr("pdelta.data.readers.rows._BATCH_CELLS", 1)
    monkeypatch.setattr("pdelta.data.readers.batches._MAX_SMALL_CELLS", 0)
