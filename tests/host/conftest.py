import pytest


@pytest.fixture(autouse=True)
def _isolate_history(tmp_path, monkeypatch):
    """Tests reach the same chip states, so each needs its own records of them."""
    monkeypatch.setattr("pdelta.host.history._get_directory", lambda: tmp_path / "history")
