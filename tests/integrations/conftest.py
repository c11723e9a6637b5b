import secrets
import tomllib
from contextlib import AsyncExitStack

import pytest
import tomlkit

from remit import BlockingDesk
from remit.apps.service import open_service
from remit.devnet import Playground
from tests.integrations.model import Model


@pytest.fixture(scope="package")
def net(tmp_path_factory):
    """Its policy covers swaps, and payments to bob."""
    with Playground(tmp_path_factory.mktemp("net")) as net:
        net.bob = "0x" + secrets.token_hex(20)
        settings = tomllib.loads(net.config_path.read_text())
        settings["contacts"], settings["policy"]["recipients"] = {"bob": net.bob}, ["bob"]
        net.config_path.write_text(tomlkit.dumps(settings))
        yield net


@pytest.fixture(scope="package")
def desk(net):
    with BlockingDesk.from_config(net.config_path) as desk:
        yield desk


@pytest.fixture(scope="package")
def grant(desk):
    """The URL of the owner's service, and a token for it."""
    stack = AsyncExitStack()
    service = desk.perform(lambda own: stack.enter_async_context(open_service(own, mcp=False)))
    terms = {"by": "owner", "per_day": {"USDC": "1000"}}
    yield service.url, desk.perform(lambda own: own.wallet.control.add_grant("agent", **terms))[1]
    desk.perform(lambda _: stack.aclose())


@pytest.fixture
def model(monkeypatch, tmp_path):
    # The model needs no certificates, and each of the frameworks' many HTTP clients would load them all.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with Model() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield model


@pytest.fixture
def paid(net):
    """How much USDC an address has been paid during the test. The default is bob."""
    before = net.evm.balance(net.bob, "USDC")
    yield lambda to=None: (net.evm.balance(to or net.bob, "USDC") - (0 if to else before)) / 10**6
    net.evm.resume_mining()


@pytest.fixture
def stranger():
    return "0x" + secrets.token_hex(20)
