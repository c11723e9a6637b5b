"""The example, in a real browser. Set REMIT_SCREENSHOTS to a folder to keep a picture of each page."""

import asyncio
import importlib
import os
from pathlib import Path

from playwright.async_api import async_playwright, expect

from remit import FunctionModel
from tests.chat.kit import serving, until
from tests.support.servers import program

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_assistant"
expect.set_options(timeout=20_000)


async def test_a_customer_chats_and_an_operator_steps_in(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    shop, example = importlib.import_module("shop"), importlib.import_module("app")
    bank, bank_answers = shop.Bank(), asyncio.Event()
    bank.dawdle = bank_answers.wait
    app = example.create_app(shop.build(FunctionModel(shop.scripted), bank, tmp_path / "support.db"), "token")

    async def say(page, text, label="Message"):
        await page.get_by_label(label).fill(text)
        await page.get_by_role("button", name="Send").click()

    async with serving(app) as url, async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"))
        context, errors = await browser.new_context(viewport={"width": 400, "height": 800}), []
        context.on("weberror", errors.append)
        page, staff = await context.new_page(), await context.new_page()
        log, status, alert = (page.get_by_role(role) for role in ("log", "status", "alert"))
        await page.goto(url)
        await staff.goto(f"{url}/staff.html#token")
        assert (await context.request.get(f"{url}/staff/inbox")).status == 401

        await say(page, "<b>How</b> do I descale it? I paid with 4111 1111 1111 1111")
        await expect(log).to_contain_text("Descale every two months")
        await expect(log).to_contain_text("<b>How</b> do I descale it? I paid with [card number]")

        await say(page, "Refund A-2")
        await until(lambda: bank.refunds)
        await page.reload()  # In mid-refund.
        await expect(status).to_have_text("Working on it…")
        bank_answers.set()
        await expect(log.get_by_text("Refunded 12.00.")).to_have_count(1)

        await say(page, "Refund A-1")
        await expect(status).to_have_text("Your refund waits for a colleague.")
        await staff.get_by_role("button", name="Approve").click()
        await expect(log).to_contain_text("Refunded 249.00.")
        await expect(page.locator("#refunded")).to_contain_text("12.00 for A-2, 249.00 for A-1")

        await say(page, "I want a person")
        await expect(status).to_have_text("A colleague has this chat.")
        await say(page, "It leaked on my zither")
        await expect(staff.locator("section p").last).to_have_text("userIt leaked on my zither")
        await say(staff, "Sorry about that.", "Reply")
        await expect(log.get_by_role("listitem").last).to_contain_text("sam")
        await page.reload()
        await expect(log.get_by_role("listitem").last).to_be_in_viewport()
        if folder := os.environ.get("REMIT_SCREENSHOTS"):
            for name, each in {"customer": page, "staff": staff}.items():
                await each.screenshot(path=Path(folder, f"support-{name}.png"), full_page=True)
        await staff.get_by_role("button", name="Hand back").click()
        await expect(status).to_have_text("")

        assert "zither" in await (await context.request.get(f"{url}/me")).text()
        page.on("dialog", lambda dialog: dialog.accept())
        async with page.expect_response(f"{url}/me"):
            await page.get_by_role("button", name="Erase my data").click()
        await expect(log).to_be_empty()
        assert not [file for file in tmp_path.iterdir() if b"zither" in file.read_bytes()]
        await say(page, "Refund A-1")
        await expect(log).to_contain_text("Already done")

        for _ in range(3):
            await say(page, "You idiot")
            await expect(alert).to_have_text("Please keep it polite.")
        await expect(status).to_have_text("This chat is closed.")
        await browser.close()
    assert [str(amount) for _, amount in bank.refunds] == ["12.00", "249.00"] and errors == []
