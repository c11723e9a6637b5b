"""The console in a real browser. Set REMIT_SCREENSHOTS to a folder to keep a picture of each view."""

import asyncio
import os
import re
from contextlib import AsyncExitStack
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from remit import Agent, Quote
from remit.actions import Desk
from remit.apps.console import open_console
from remit.apps.dev import console_thief
from remit.devnet import Playground
from tests.paying.sellers import Seller
from tests.support.servers import program

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=20_000)

HTML = "<img src=x onerror=alert(1)><b>hi</b>"
SOLANA_STRANGER = "9WzDXwBbmkg8ZTbNMqUxvQRAyrZzDsGYdLVL9zYtAWWM"
PHONE, DESKTOP = {"width": 360, "height": 640}, {"width": 1200, "height": 900}


@pytest.fixture(scope="module")
def devnet(tmp_path_factory):
    with Playground(tmp_path_factory.mktemp("console")) as playground:
        yield playground


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-quic"]
        )
        yield await browser.new_context(viewport=DESKTOP, has_touch=True)
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def console(request, devnet, browser, tmp_path):
    """A wallet with an empty store, its service, and a tab on it. The parameter is the EVM finality."""
    text = devnet.config_path.read_text().replace('data = "devnet"', f"data = '{tmp_path}'")
    path = devnet.home / f"{tmp_path.name}.toml"
    path.write_text(text.replace("finality = 1", f"finality = {getattr(request, 'param', 1)}"))
    async with Desk.from_config(path) as desk, AsyncExitStack() as service:
        link, page, surprises = (
            await service.enter_async_context(open_console(desk)),
            await browser.new_page(),
            [],
        )
        own = (url := link.split("#")[0], f"blob:{url}")
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("console", lambda said: "Content Security" in said.text and surprises.append(said.text))
        page.on("request", lambda sent: sent.url.startswith(own) or surprises.append(sent.url))
        await page.goto(link)
        yield SimpleNamespace(desk=desk, page=page, link=link, url=url, stop=service.aclose)
        for each in browser.pages:
            await each.close()
    devnet.evm.resume_mining()
    assert surprises == []


@pytest.fixture
def friend():
    return "0x" + os.urandom(20).hex()


async def look(page, name):
    """Every view must fit a phone."""
    before, folder = page.viewport_size, os.environ.get("REMIT_SCREENSHOTS")
    for scheme, size in (("dark", PHONE), ("light", DESKTOP)) if folder else (("dark", PHONE),):
        await page.set_viewport_size(size)
        assert await page.locator("html").evaluate("html => html.scrollWidth") <= size["width"], name
        if folder:
            await page.emulate_media(color_scheme=scheme)
            whole = not await page.get_by_role("dialog").count()
            await page.screenshot(path=Path(folder, f"{name}-{scheme}.png"), full_page=whole)
    await page.set_viewport_size(before)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def go(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def send(desk, key, amount, to, **more):
    """A program asks to pay someone whom the policy does not list."""
    options = {name: more.pop(name, None) for name in ("requester", "grant")}
    return await desk.request(
        "send", {"amount": amount, "token": "USDC", "to": to, **more}, key=key, **options
    )


async def hurry(page):
    """Have the page read again now, as on coming back to its tab, to save waiting for its next round."""
    await page.locator("html").dispatch_event("visibilitychange")


async def rest_on(page, target):
    await expect(target).to_be_enabled()
    await target.hover()


async def click_where_the_mouse_is(page):
    await page.mouse.down()
    await page.mouse.up()


async def test_a_click_never_lands_on_a_request_that_has_moved_there(devnet, console, friend):
    desk, page = console.desk, console.page
    small = await send(desk, "small", "33", friend, requester="shop-bot", memo=f"Invoice 7 {HTML}")
    await send(desk, "large", "9000", friend)
    await go(page, "Waiting")
    first, second = region(page, "Request small"), region(page, "Request large")
    await expect(first).to_contain_text(
        re.compile(f"Asked byshop-bot.*Lapses.*Keysmall.*Memo from shop-bot.*{re.escape(HTML)}")
    )
    await expect(page).to_have_title("(2) Remit")
    await look(page, "waiting")

    await rest_on(page, button(first, "Approve and sign"))
    place = await second.bounding_box()
    await desk.deny(small.request_id, by="another tab")
    await expect(first).to_contain_text("Another tab denied this")
    await expect(first.locator(".bad")).to_have_count(0)
    assert (await second.bounding_box())["y"] >= place["y"] - 1  # Scrolling is in whole pixels.
    await click_where_the_mouse_is(page)
    await look(page, "decided")

    # Whatever else brings a button under a mouse at rest, however long ago, the click does not count.
    approve = button(second, "Approve and sign")
    await rest_on(page, approve)
    await page.mouse.move((place := await approve.bounding_box())["x"] + 20, place["y"] - 80)
    await approve.evaluate("button => { button.style.translate = '0 -100px' }")
    await expect(approve).to_be_disabled()
    await expect(approve).to_be_enabled()
    await click_where_the_mouse_is(page)
    await expect(second.get_by_role("alert")).to_contain_text("had just moved")
    # Nor does a finger that comes down on it as it arrives.
    await approve.evaluate("""button => {
        button.style.translate = "none";
        button.dispatchEvent(new PointerEvent("pointerdown", {pointerType: "touch"}));
        button.dispatchEvent(new MouseEvent("click", {detail: 1}));
    }""")
    await expect(approve).to_be_enabled()
    assert ((await desk.get("large")).status, devnet.evm.balance(friend, "USDC")) == ("waiting", 0)
    await approve.tap()
    await expect(second).to_contain_text("Confirmed: sent 9000 USDC")


@pytest.mark.parametrize("console", [2], indirect=True)
async def test_a_swap_by_keyboard_on_a_phone_through_slow_blocks_and_a_reorganisation(devnet, console):
    desk, page, evm = console.desk, console.page, devnet.evm

    async def mine(blocks):
        await desk.settle()
        evm.mine(blocks)
        await desk.settle()
        await hurry(page)

    await expect(region(page, "Balances")).to_contain_text("1000000 left of 1000000 per 24 h")
    assert "token" not in page.url
    await look(page, "form")
    await page.set_viewport_size(PHONE)
    async with console_thief(devnet, desk):
        await page.get_by_label("Amount").focus()
        await page.keyboard.type("50\n")
        await expect(button(page, "Approve and sign")).to_be_enabled()
        await expect(region(page, "Quotes").get_by_role("listitem")).to_contain_text(
            ["Refused", "Chosen", "Quoted"]
        )
        await expect(region(page, "Quotes")).to_contain_text("and not this wallet")
        await expect(region(page, "Quotes")).to_contain_text(re.compile("New to you|Served you"))
        assert not re.search(r"\.\d{9}", await region(page, "Preview").inner_text())
        await look(page, "preview")

    evm.pause_mining()
    held = evm.balance(devnet.evm_key.address, "USDC")
    await page.keyboard.press("Tab")
    await expect(button(page, "Approve and sign")).to_be_focused()
    await page.keyboard.press("Enter")
    receipt = region(page, "Receipt")
    await expect(button(receipt, "Speed up")).to_be_visible()
    await expect(receipt.get_by_role("status")).to_be_in_viewport()
    await mine(2)
    await expect(receipt.get_by_role("listitem")).to_have_count(2)
    await mine(1)
    payment = receipt.get_by_role("listitem").last
    await expect(payment).to_contain_text("Not final")
    await look(page, "pending")
    evm.reorganise()
    await mine(0)
    await expect(payment).to_contain_text("pending")
    await expect(receipt).not_to_contain_text("Confirmed:")
    await mine(2)
    await expect(receipt).to_contain_text(re.compile(r"Confirmed: swapped 50 USDC.*Network fee paid0\.000"))
    assert evm.balance(devnet.evm_key.address, "USDC") == held - 50 * 10**6
    await look(page, "receipt")


async def test_the_form_marks_its_mistakes_and_keeps_its_input(console):
    page = console.page
    amount, slippage = page.get_by_label("Amount"), page.get_by_label("Slippage")
    await amount.fill("0")
    await button(page, "Get quotes").click()
    await expect(amount).to_have_accessible_description("Must be more than zero.")
    await expect(amount).to_be_focused()
    await look(page, "mistake")
    await amount.fill("200000")
    await slippage.fill("0,5")
    await amount.press("Enter")
    await expect(slippage).to_have_accessible_description(re.compile("a point and no comma"))

    await page.get_by_text("Send", exact=True).click()
    await page.get_by_label("Token").select_option("WETH")
    await page.get_by_label("Chain").select_option("solana")
    await expect(page.get_by_label("Token")).to_have_value("")
    await page.get_by_label("Token").select_option("USDC")
    await page.get_by_label("Recipient").fill("bob")
    await button(page, "Get quotes").click()
    await expect(page.get_by_label("Recipient")).to_have_accessible_description(
        re.compile("neither a contact")
    )
    await page.get_by_label("Recipient").fill(SOLANA_STRANGER)
    await button(page, "Get quotes").click()
    await expect(region(page, "Refused")).to_contain_text("less than 200000 USDC")
    await look(page, "refusal")

    await page.get_by_role("link", name="Change the request").click()
    await expect(amount).to_have_value("200000")
    await amount.fill("2.5")
    await amount.press("Enter")
    await expect(region(page, "Preview")).to_contain_text("Arrives2.5 USDC")
    await button(page, "Approve and sign").click()
    await expect(region(page, "Receipt")).to_contain_text("Account rent paid0.002039")


async def test_new_terms_are_shown_beside_the_old_and_need_a_new_approval(devnet, console, friend):
    desk, page = console.desk, console.page
    await send(desk, "a/b+5%", "5", friend)
    await go(page, "Waiting")
    await page.get_by_role("link", name="Send 5 USDC").click()
    devnet.evm.set_base_fee(5 * 10**9)
    try:
        await button(page, "Approve and sign").click()
        preview = region(page, "Preview")
        await expect(preview).to_contain_text(
            re.compile(r"Network feeat most .*Before: at most .*terms have changed")
        )
        await look(page, "new-terms")
        assert devnet.evm.balance(friend, "USDC") == 0
        await button(page, "Approve and sign").click()
        await expect(region(page, "Receipt")).to_contain_text("Confirmed")
    finally:
        devnet.evm.set_base_fee(10**9)


async def test_a_price_that_has_moved_is_explained_and_can_be_quoted_again(console):
    desk, page = console.desk, console.page
    swap = {"sell": "USDC", "buy": "WETH"}
    await desk.request("swap", swap | {"amount": "50"}, key="mine", confirm="later")
    for router in ("alpha", "beta"):
        assert (await desk.request("swap", swap | {"amount": "20000", "dex": router})).status == "confirmed"
    await page.goto(f"{console.url}#/run/mine")
    await button(page, "Approve and sign").click()
    await expect(region(page, "Failed")).to_contain_text(
        re.compile("price has moved: at least .* best quote is now")
    )
    await look(page, "price-moved")
    await button(page, "Get a new quote").click()
    await expect(region(page, "Preview")).to_contain_text("Before: at least")
    await button(page, "Deny").click()
    await expect(region(page, "Denied")).to_contain_text("Nothing was signed")


async def test_several_are_approved_at_once_and_nothing_that_came_later(devnet, console, friend):
    desk, page = console.desk, console.page
    runs = [await send(desk, f"pay-{amount}", amount, friend) for amount in ("0.1", "0.2", "40")]
    await go(page, "Waiting")
    await button(page, "Select all").click()
    await (kept := region(page, "Request pay-0.2").get_by_label("Select")).focus()
    await send(desk, "late", "9000", friend)
    await hurry(page)
    await expect(region(page, "Request late")).to_be_visible()
    await expect(kept).to_be_focused()
    await button(page, "Review together").click()
    dialog = page.get_by_role("dialog")
    await expect(dialog).to_contain_text("Leaves in all40.3 USDC on evm")
    await look(page, "batch")
    await desk.deny(runs[2].request_id, by="another tab")
    await button(dialog, "Approve and sign 3").click()
    await expect(dialog.get_by_role("status")).to_contain_text(["Approved", "Approved", "has denied"])
    await page.keyboard.press("Escape")
    for key in ("pay-0.1", "pay-0.2"):
        await expect(region(page, f"Request {key}")).to_contain_text("Confirmed")
    assert (devnet.evm.balance(friend, "USDC"), (await desk.get("late")).status) == (300_000, "waiting")


async def test_the_history_is_searched_exported_and_keeps_its_place_and_its_links_open_in_a_new_tab(
    browser, console, friend
):
    desk, page = console.desk, console.page
    for n in range(57):  # Each is over the budget, so it is refused at once.
        await send(desk, f"row-{n}", "2000000", friend, memo="rent" if n == 7 else None)
    await go(page, "History")
    rows = page.get_by_role("list", name="Requests").get_by_role("link")
    await expect(rows.first).to_contain_text(re.compile(f"{friend}.*evm.*row-56", re.IGNORECASE))
    async with page.expect_download() as download:
        await button(page, "Export as CSV").click()
    assert len(Path(await (await download.value).path()).read_text().splitlines()) == 58
    await page.get_by_role("link", name="Older").click()
    await (row := rows.filter(has_text="row-10")).click()
    await expect(region(page, "Refused")).to_be_visible()
    await page.go_back()
    await expect(row).to_be_focused()
    await expect(row).to_be_in_viewport()
    await page.get_by_label("Search").press_sequentially("rent")
    await expect(rows).to_have_count(1)
    await look(page, "history")
    await (tab := await browser.new_page()).goto(console.url + await rows.get_attribute("href"))
    await expect(region(tab, "Timeline")).to_contain_text("row-7")
    await page.get_by_label("Status").select_option("confirmed")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()


async def test_a_contact_a_grant_its_spending_and_the_freeze_switch(console, friend):
    desk, page, dialog = console.desk, console.page, console.page.get_by_role("dialog")
    await go(page, "Contacts")
    await page.get_by_label("Name").fill("bob")
    await page.get_by_label("Address").fill(friend)
    await button(page, "Add the contact").click()
    await expect(region(page, "Your contacts")).to_contain_text("bob")
    await look(page, "contacts")

    await go(page, "Grants")
    await page.get_by_label("Name").fill("shopper")
    await page.get_by_label("Budget per 24 hours").fill("20.00009")
    await page.get_by_label("Recipients").fill("bobby")
    await button(page, "Make the grant").click()
    await expect(page.get_by_label("Recipients")).to_have_accessible_description(
        re.compile("neither a contact")
    )
    await page.get_by_label("Recipients").fill("bob")
    await button(page, "Make the grant").click()
    token = (await dialog.get_by_role("code").inner_text()).split("REMIT_TOKEN=")[1]
    await look(page, "token")
    await button(dialog, "Close").click()
    async with Desk.connect(console.url, token) as agent:
        await agent.request("send", {"amount": "20", "token": "USDC", "to": "bob"}, key="k")
    await go(page, "Waiting")
    card = page.get_by_role("region", name="Request")
    await expect(card).to_contain_text(re.compile("Send 20 USDC to bob.*Asked bythe grant shopper"))

    await button(page, "Freeze").click()
    await button(dialog, "Freeze now").click()
    await button(dialog, "Close").click()
    await expect(page.get_by_text("signs no payment")).to_be_visible()
    await expect(card).to_contain_text("Nothing can be approved")
    assert await desk.wallet.control.frozen()
    await look(page, "frozen")
    await button(page, "Unfreeze").click()
    await button(dialog, "Unfreeze now").click()
    await button(card, "Approve and sign").click()
    await expect(card).to_contain_text("Confirmed")

    await desk.request("swap", {"amount": "12.5", "sell": "USDC", "buy": "WETH"})
    await go(page, "Spending")
    await expect(region(page, "By day")).to_contain_text("32.5 USDC")
    await expect(region(page, "By grant").get_by_role("listitem")).to_have_text(
        ["No grant12.5 USDC", "shopper20 USDC"]
    )
    await look(page, "spending")
    await go(page, "Grants")
    await expect(region(page, "shopper")).to_contain_text(
        "0.00009 left of 20.00009 per 24 h", use_inner_text=True
    )
    await look(page, "grants")
    await button(page, "Revoke shopper").click()
    await button(dialog, "Revoke now").click()
    await button(dialog, "Close").click()
    await expect(region(page, "shopper")).to_contain_text("revoked")
    await go(page, "Log")
    await expect(page.get_by_role("list", name="Decisions").get_by_role("listitem")).to_contain_text(
        [
            "Revoked the grant shopper",
            "Approved",
            "Unfroze",
            "Froze",
            "Made the grant",
            "Added the contact bob",
        ]
    )
    await look(page, "log")


async def test_an_agents_words_stay_text_and_a_question_goes_to_the_chain_that_it_names(devnet, console):
    page, agent = console.page, Agent(name=HTML, capabilities=["TEXT"])
    agent.on("intent-quote", lambda intent: Quote(intent_id=intent.id, agent_fee="0", dev_fee="0"))
    agent.on("execute", lambda job: job.text(f"<script>alert(2)</script>{job.intent.user.address}\n{HTML}"))
    async with agent.connected(devnet.hub_url):
        await page.reload()
        await page.get_by_text("Ask", exact=True).click()
        await page.get_by_label("Question").fill("How much SOL do I have?")
        await button(page, "Ask the agents").click()
        for name in ("Answer", "Quotes", "Timeline", "Connected agents"):
            await expect(region(page, name)).to_contain_text(HTML)
    await expect(region(page, "Answer")).to_contain_text(devnet.solana_key.address)
    assert await page.locator(".layout :is(img, b, script)").count() == 0
    await look(page, "answer")


async def test_a_wallet_that_hangs_or_stops_is_reported_and_a_wrong_token_locks_one_tab(browser, console):
    page, notice = console.page, console.page.get_by_text("does not answer, so this page")
    await expect(region(page, "Balances")).to_be_visible()
    await (tab := await browser.new_page()).goto(f"{console.url}#token=wrong")
    await expect(tab.get_by_text("This console is locked")).to_be_visible()
    await look(tab, "locked")
    await tab.close()

    await page.clock.install()
    await page.route("**/v1/wallet?*", lambda _: None)  # It is never answered.
    await hurry(page)
    await page.clock.fast_forward(6000)
    await expect(notice).to_be_visible()
    await page.unroute_all()
    await hurry(page)
    await expect(notice).to_be_hidden()
    await console.stop()
    await hurry(page)
    await expect(notice).to_be_visible()
    await look(page, "stopped")


async def test_other_hosts_origins_and_users_are_turned_away(console):
    url, token = console.link.split("/#token=")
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


async def test_a_payment_without_content_is_asked_for_again_and_not_paid_again(devnet, console):
    page = console.page
    async with Seller(devnet) as seller:
        seller.on_payment = seller.take_and_fail
        run = await console.desk.fetch(seller.url, max="0.05", key="k", confirm="later")
        await console.desk.approve(run.request_id, by="me")
        await page.evaluate("location.hash = '#/run/k'")
        seller.on_payment = None
        await rest_on(page, again := button(page, "Ask again, at no cost"))
        await again.click()
        await expect(region(page, "Receipt")).to_contain_text("From the seller")
    assert len(set(seller.payments)) == 1


async def test_a_url_is_paid_from_the_form_and_its_answer_is_shown(devnet, console):
    page = console.page
    await page.get_by_text("Pay", exact=True).click()
    await page.get_by_label("URL").fill(devnet.shop.url)
    await page.get_by_label("At most").fill("0.05")
    await look(page, "pay")
    await button(page, "Preview").click()
    await expect(region(page, "Preview")).to_contain_text(re.compile(f"0.01 USDC.*GET {devnet.shop.url}"))
    await rest_on(page, button(page, "Approve and sign"))
    await button(page, "Approve and sign").click()
    await expect(region(page, "Receipt")).to_contain_text(re.compile("From the seller.*WETH is 2,000 USDC"))
    await look(page, "paid")


async def test_a_bridge_from_the_form(devnet, console):
    page = console.page
    await go(page, "New")
    await page.get_by_text("Bridge", exact=True).click()
    await page.get_by_label("Amount").fill("50")
    await expect(page.get_by_label("Destination")).to_have_value("rollup")
    await look(page, "new-bridge")
    await button(page, "Get quotes").click()
    await expect(page.get_by_role("main")).to_contain_text("at least 49.925 USDC on rollup")
    await look(page, "bridge-preview")
    await rest_on(page, button(page, "Approve and sign"))
    await button(page, "Approve and sign").click()
    await expect(page.get_by_role("main")).to_contain_text("49.95 USDC arrived on rollup")
    assert devnet.rollup.balance(devnet.evm_key.address, "USDC") == 49_950_000


async def press(page, name):
    await rest_on(page, button(page, name))
    await button(page, name).click()


async def test_a_plan_in_words_from_the_form(devnet, console, friend):
    page = console.page
    await page.get_by_text("Plan", exact=True).click()
    await page.get_by_label("What do you want done?").fill(f"swap 10 USDC for WETH and send half to {friend}")
    await look(page, "new-plan")
    await button(page, "Preview").click()
    await expect(region(page, "Preview")).to_contain_text(re.compile(f"Step 1Swap 10.*Step 2Send.*{friend}"))
    await look(page, "plan-preview")
    await press(page, "Approve the whole plan")
    await expect(region(page, "Steps")).to_contain_text("2 of 2 steps paid")
    await look(page, "plan-done")
    await page.get_by_role("link", name="Step 2").click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Send")
    await region(page, "Timeline").get_by_role("link").click()
    await expect(region(page, "Steps")).to_be_visible()
    assert devnet.evm.balance(friend, "WETH") > 0


async def test_a_file_is_checked_previewed_whole_and_its_results_saved(devnet, console, friend):
    desk, page = console.desk, console.page

    async def upload(rows):
        await go(page, "New")
        await page.get_by_text("Batch", exact=True).click()
        text = "to;amount;token;id\n" + "".join(f"{to};0,5;USDC;r{n}\n" for n, to in enumerate(rows))
        file = {"name": "payroll.csv", "mimeType": "text/csv", "buffer": text.encode("utf-16")}
        await page.get_by_label("CSV file").set_input_files(file)
        await page.get_by_label("Key").fill("january")
        await button(page, "Check the file").click()

    await upload([friend, HTML, "zed"])
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("2 problems.*Line 3: .*Line 4: .*zed"))
    await look(page, "batch-bad-rows")
    await upload([friend] * 60)
    await expect(region(page, "Preview")).to_contain_text("30 USDC on evm, in 60 rows")
    await look(page, "batch-preview")

    await asyncio.gather(send(desk, "one", "1", friend), send(desk, "two", "2", friend))
    await go(page, "Waiting")
    await region(page, "Request january").get_by_label("Search the preview").fill("line 61")
    await expect(region(page, "Request january")).to_contain_text("Line 61Send 0.5 USDC")
    await button(page, "Select all").click()
    await expect(page.get_by_text("2 selected")).to_be_visible()

    devnet.evm.pause_mining()
    await upload([friend] * 3)
    await press(page, "Approve the whole batch")
    await expect(region(page, "Under way")).to_contain_text("3 pending")
    await expect(region(page, "Rows").get_by_text("pending")).to_have_count(3)
    await expect(button(page, "Stop the rest")).to_be_visible()
    await look(page, "batch-under-way")
    devnet.evm.resume_mining()
    await expect(region(page, "Rows").get_by_text("confirmed")).to_have_count(3)
    async with page.expect_download() as saving:
        await button(page, "Download the results").click()
    assert (await (await saving.value).path()).read_text().count(",confirmed,") == 3
    await go(page, "Spending")
    await expect(region(page, "By day")).to_contain_text("1.5 USDC")


async def test_a_plan_shows_its_reservation_and_is_stopped_and_taken_up_again(devnet, console, friend):
    desk, page = console.desk, console.page
    steps = [{"do": "send", "amount": amount, "token": "USDC", "to": friend} for amount in ("1", "7")]
    devnet.evm.pause_mining()
    await desk.approve((await desk.do(steps, key="rent")).request_id, by="me", wait_s=0)
    await go(page, "Spending")
    await expect(region(page, "Reserved")).to_contain_text("USDC on evm7")
    await look(page, "spending-reserved")
    await desk.wallet.control.freeze(by="me")
    await desk.wallet.control.unfreeze(by="me")
    devnet.evm.resume_mining()
    await go(page, "History")
    await page.get_by_label("Status").select_option("stopped")
    await page.get_by_role("link", name="1 of 2 paid").click()
    await expect(region(page, "Stopped")).to_contain_text("Step 1 sent 1 USDC")
    await look(page, "plan-stopped")
    await press(page, "Preview what is left")
    await press(page, "Approve the whole plan")
    await expect(region(page, "Steps")).to_contain_text("2 of 2 steps paid")
    assert devnet.evm.balance(friend, "USDC") == 8 * 10**6
