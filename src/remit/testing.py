"""A pytest fixture for your own tests. Installing Remit registers it, so there is nothing to import."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from remit.devnet import Playground

__all__ = ["remit_devnet"]


@pytest.fixture
def remit_devnet(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Playground"]:
    """A fresh hub, the devnet chains, the ready-made agents and a funded wallet."""
    from remit.devnet import Playground

    with Playground(tmp_path_factory.mktemp("remit")) as playground:
        yield playground
