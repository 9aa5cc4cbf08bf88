import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def _isolate_cache(tmp_path_factory):
    """Use an empty cache directory instead of the user's, unless PDELTA_CACHE is set."""
    directory = os.getenv("PDELTA_CACHE") or str(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDELTA_CACHE", directory)
        yield
