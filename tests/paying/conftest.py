from tests.payments.conftest import desk, market, new_owner, owner, skip_ahead  # noqa: F401
