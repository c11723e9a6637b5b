import pytest


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def any_store(request, tmp_path):
    """An empty store of each kind, for tests that need no second process."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return ":memory:" if request.param == "memory" else str(tmp_path / "store.db")
