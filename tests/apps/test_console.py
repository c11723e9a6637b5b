"""The console in a real browser. Set REMIT_SCREENSHOTS to a folder to keep a picture of each view."""

import os
from pathlib import Path

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from remit import Agent, Quote
from remit.actions import send_intent
from remit.apps.console import open_console
from remit.apps.demo import thief
from tests.support.servers import program

FRIEND = "0x" + "11" * 20
HTML = "<img src=x onerror=alert(1)><b>hi</b>"
expect.set_options(timeout=8_000)


@pytest.fixture
async def console(remit_devnet):
    async with remit_devnet.desk() as desk, open_console(desk) as link:
        yield desk, link


@pytest.fixture
async def page(console):
    chromium, surprises = program("chromium"), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = await browser.new_page(viewport={"width": 1200, "height": 800})
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: surprises.append(dialog))
        page.on("request", lambda r: r.url.startswith(console[1].split("#")[0]) or surprises.append(r.url))
        await page.goto(console[1])
        yield page
        await browser.close()
    assert surprises == []


async def look(page, name):
    """Every view must fit a narrow screen."""
    for scheme, width in (("dark", 360), ("light", 1200)):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.locator("html").evaluate("html => html.scrollWidth") <= width
        if folder := os.environ.get("REMIT_SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def test_a_swap_from_form_to_receipt_by_keyboard(remit_devnet, page):
    assert "token" not in page.url
    await expect(region(page, "Balances")).to_contain_text("100000")
    await look(page, "form")
    async with thief(remit_devnet).connected(remit_devnet.hub_url):
        await page.get_by_label("Amount").focus()
        await page.keyboard.type("50\n")
        await expect(region(page, "Preview")).to_contain_text("exactly 50 USDC")
    await expect(region(page, "Quotes").get_by_role("listitem")).to_contain_text(
        ["Refused", "Chosen", "Quoted"]
    )
    await look(page, "preview")
    assert remit_devnet.evm.balance(remit_devnet.evm_key.address, "USDC") == 100_000 * 10**6
    remit_devnet.evm.pause_mining()
    await page.keyboard.press("Tab")
    await expect(page.get_by_role("button", name="Approve and sign")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("button", name="Speed up")).to_be_visible()
    await look(page, "pending")
    remit_devnet.evm.resume_mining()
    await expect(region(page, "Receipt")).to_contain_text("Confirmed: swapped 50 USDC")
    await expect(region(page, "Balances")).to_contain_text("99950")
    await look(page, "receipt")
    await page.get_by_role("link", name="History").click()
    await expect(page.get_by_role("link", name="Swap 50 USDC for WETH")).to_contain_text("confirmed")
    await look(page, "history")


async def test_a_mistake_and_a_refusal_say_why(page):
    await page.get_by_label("Amount").fill("1,000")
    await page.get_by_role("button", name="Get quotes").click()
    await expect(page.get_by_role("alert")).to_contain_text("has a comma")
    await look(page, "mistake")
    await page.get_by_label("Amount").fill("1000")
    await page.get_by_label("Slippage").fill("20")
    await page.get_by_role("button", name="Get quotes").click()
    await expect(region(page, "Refused")).to_contain_text("over the limit of 5%")
    await look(page, "refusal")


async def test_what_a_program_asked_for_is_approved_or_denied(remit_devnet, console, page):
    desk, _ = console
    await page.get_by_role("link", name="Waiting").click()
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    await look(page, "empty")
    for amount, button, result in (("7", "Deny", "Refused"), ("5", "Approve and sign", "Receipt")):
        await desk.run(send_intent(desk.wallet, amount, "USDC", FRIEND), key=f"a/b+{amount}%")
        await page.get_by_role("link", name="Waiting").click()
        await expect(page.get_by_text("is not a listed recipient")).to_be_visible()
        await look(page, "waiting")
        await page.get_by_role("button", name=button).click()
        await expect(region(page, result)).to_be_visible()
    assert remit_devnet.evm.balance(FRIEND, "USDC") == 5 * 10**6


async def test_an_agent_whose_name_is_html_is_shown_as_text(remit_devnet, page):
    agent = Agent(name=HTML, capabilities=["TEXT"])
    agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0", dev_fee="0"))
    agent.on("execute", lambda job: job.text(f"<script>alert(2)</script>\n{HTML}"))
    async with agent.connected(remit_devnet.hub_url):
        await page.get_by_text("Ask", exact=True).click()
        await page.get_by_label("Question").fill("Who are you?")
        await page.get_by_role("button", name="Ask the agents").click()
        for name in ("Answer", "Quotes", "Timeline", "Connected agents"):
            await expect(region(page, name)).to_contain_text(HTML)
    assert await page.locator(".layout :is(img, b, script)").count() == 0
    await look(page, "answer")


async def test_without_its_token_the_console_is_locked(console, page):
    await page.goto(console[1].split("=")[0] + "=wrong")
    await expect(page.get_by_text("This console is locked")).to_be_visible()
    await look(page, "locked")


async def test_other_hosts_origins_and_users_are_turned_away(console):
    url, token = console[1].split("/#token=")
    owner = {"Authorization": f"Bearer {token}"}
    cases = [
        (owner, 200),
        (owner | {"Origin": url}, 200),
        ({}, 401),
        ({"Authorization": "Bearer é"}, 401),
        (owner | {"Host": "rebound.example"}, 403),
        (owner | {"Origin": "https://other.example"}, 403),
        (owner | {"Origin": "null"}, 403),
    ]
    async with aiohttp.ClientSession() as http:
        for headers, status in cases:
            assert (await http.get(f"{url}/api/history", headers=headers)).status == status
        assert (await http.post(f"{url}/api/run", headers=owner, data=b" " * 70_000)).status == 413
        for body in (
            b"{",
            b"[" * 60_000,
            b'{"key": "k", "kind": "burn"}',
            b'{"key": "k", "kind": "ask", "question": "\\ud800"}',
        ):
            reply = await http.post(
                f"{url}/api/run", headers=owner | {"Content-Type": "application/json"}, data=body
            )
            assert reply.status == 400
