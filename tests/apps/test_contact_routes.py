"""Contacts added and removed through the service."""

import tomllib
from contextlib import asynccontextmanager

import aiohttp
import pytest

from remit.actions import Desk
from remit.apps.console import open_console
from remit.devnet import Playground

BOB, EVE, ANN = ("0x" + digit * 40 for digit in "234")
SOLANA = "9WzDXwBbmkg8ZTbNMqUxvQRAyrZzDsGYdLVL9zYtAWWM"


@pytest.fixture(scope="module")
def devnet(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("contacts")) as playground:
        yield playground


@pytest.fixture
def path(devnet, tmp_path):
    """Settings with a store of their own, whose policy lists the contact ann."""
    text = devnet.config_path.read_text().replace('data = "devnet"', f"data = '{tmp_path}'")
    text = text.replace("[policy]\n", '[policy]\nrecipients = ["Ann"]\n')
    path = devnet.home / f"{tmp_path.name}.toml"
    path.write_text(f'# Mine.\n{text}\n[contacts]\nann = "{ANN}"  # The landlord.\n')
    return path


@asynccontextmanager
async def serving(path):
    async with Desk.from_config(path) as desk, open_console(desk) as link, aiohttp.ClientSession() as http:
        url, owners = link.split("/#token=")

        async def post(route, bearer=owners, **body):
            reply = await http.post(
                f"{url}/v1/{route}", json=body, headers={"Authorization": f"Bearer {bearer}"}
            )
            return await reply.json()

        yield desk, post


async def test_a_contact_is_saved_applied_and_logged_and_the_file_is_otherwise_kept(path):
    path.write_bytes(before := b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    path.chmod(0o640)
    async with serving(path) as (desk, post):
        await post("contacts", name=" Bob O'Neil ", address=f" {BOB[2:]}\u200b")
        assert path.read_bytes() == before + f'"Bob O\'Neil" = "{BOB}"\r\n'.encode()
        await post("contacts", name="bob o'neil", address=SOLANA)
        assert tomllib.loads(path.read_text("utf-8-sig"))["contacts"]["Bob O'Neil"] == {
            "evm": BOB,
            "rollup": BOB,
            "solana": SOLANA,
        }
        run = await post("requests/send", key="k", amount="1", token="USDC", to="bob o'neil")
        assert (run["status"], run["verdict"]["order"]["recipient"]) == ("waiting", BOB)
        await post("contacts/remove", name="BOB O'NEIL")
        assert list(desk.wallet.contacts) == ["ann"]
        log = [(each.action, each.subject, each.detail) for each in await desk.wallet.control.decisions()]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o640)
    assert log == [
        ("remove contact", "Bob O'Neil", f"{BOB} on evm, {SOLANA} on solana, {BOB} on rollup"),
        ("add contact", "Bob O'Neil", f"{SOLANA} on solana"),
        ("add contact", "Bob O'Neil", f"{BOB} on evm, {BOB} on rollup"),
    ]


async def test_no_change_hands_a_permission_to_another_address(devnet, path):
    path.write_text(path.read_text().replace('["Ann"]', f'["Ann", "{BOB}", "{EVE}"]'))
    async with serving(path) as (_, post):
        for refused in (
            await post("contacts/remove", name="ann"),
            await post("contacts", name="ANN", address=SOLANA),
        ):
            assert "policy.recipients" in refused["error"]["message"]
        await post("contacts", name="bob", address=BOB)
        token = (await post("grants", name="bot", perDay={"USDC": "5"}, recipients=["bob"]))["token"]
        assert (await post("contacts", name="bob", address=EVE))["error"]["field"] == "name"
        assert (await post("contacts", token, name="eve", address=EVE))["error"]["code"] == "forbidden"
        assert (await post("contacts/remove", token, name="bob"))["error"]["code"] == "forbidden"
        await post("contacts/remove", name="bob")
        await post("contacts", name="bob", address=EVE)
        run = await post("requests/send", token, key="k", amount="1", token="USDC", to="bob")
    assert (run["status"], devnet.evm.balance(EVE, "USDC")) == ("waiting", 0)


async def test_a_mistake_or_an_edit_by_hand_changes_nothing(path):
    async with serving(path) as (desk, post):
        path.write_text(edited := path.read_text() + f'eve = "{EVE}"\n')
        for field, name, address in (
            ("name", "0x12", BOB),
            ("name", "a\nb", BOB),
            ("address", "bob", BOB[:-1]),
            ("address", "bob", "0x" + "0" * 40),
        ):
            assert (await post("contacts", name=name, address=address))["error"]["field"] == field
        assert (
            "since the wallet started"
            in (await post("contacts", name="Eve", address=BOB))["error"]["message"]
        )
        assert (await post("contacts/remove", name="nobody"))["error"]["code"] == "not_found"
        assert (list(desk.wallet.contacts), path.read_text()) == (["ann"], edited)


async def test_every_layout_of_the_table_can_be_edited(path):
    plain = path.read_text().split("\n[contacts]")[0].replace('"Ann"', "")
    path.write_text(plain + f'[contacts]\nann = "{ANN}"\n')
    async with serving(path) as (_, post):
        for text in (
            f'contacts.ann = "{ANN}"\n{plain}',
            f'contacts = {{ ann = "{ANN}" }}\n{plain}',
            f'{plain}[contacts.ann]\nevm = "{ANN}"\nrollup = "{ANN}"',
        ):
            path.write_text(text)
            await post("contacts", name="bob", address=BOB)
            await post("contacts", name="ann", address=SOLANA)
            contacts = {"ann": {"evm": ANN, "rollup": ANN, "solana": SOLANA}, "bob": BOB}
            assert tomllib.loads(path.read_text()) == tomllib.loads(plain) | {"contacts": contacts}
            await post("contacts/remove", name="bob")
            await post("contacts/remove", name="ann")
            assert tomllib.loads(path.read_text()) | {"contacts": {}} == tomllib.loads(plain) | {
                "contacts": {}
            }
            path.write_text(plain)
            await post("contacts", name="ann", address=ANN)
            assert tomllib.loads(path.read_text())["contacts"] == {"ann": ANN}
