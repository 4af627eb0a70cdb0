"""The dashboard in Chromium."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.web.conftest import AVERAGE, FAILING, LOOP, SENDING

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium or Chrome on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=CHROMIUM, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture
async def visit(browser, site):
    """Opens a signed-in page. A script error, or anything that the content security policy blocks, fails the test."""
    complaints = []

    async def open_page(path, **options):
        page = await browser.new_page(base_url=site.dashboard.url, **options)
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        await page.request.get(site.dashboard.sign_in_link)
        await page.clock.install()
        await page.goto(path)
        return page

    yield open_page
    for context in browser.contexts:
        await context.close()
    assert complaints == []


async def marked_source(page):
    return "".join(await page.locator(".code .marked").all_text_contents())


async def test_cards_open_and_mark_their_source(site, visit):
    fused, loop = await site.run(AVERAGE), await site.run(LOOP)
    page = await visit(f"/traces/{fused.trace_id}")
    operation = page.get_by_role("row", name="reduce")
    await expect(operation).to_be_hidden()
    await page.locator("#timeline").get_by_text("Fused (5 ops)").click()
    await operation.click()
    assert await marked_source(page) == "active.reduce((s, u) => s + u.age, 0)"
    await expect(page.locator("#plan .chosen text")).to_have_text("reduce")

    await page.goto(f"/traces/{loop.trace_id}")
    await page.keyboard.press("j")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("row", name="db:get 3")).to_be_visible()
    assert (await marked_source(page)).startswith("for (const key of keys)")


async def test_a_failure_leads_to_its_line_on_a_phone_without_scripts(site, visit):
    await site.run("\n" * 600 + FAILING, "error", intent="look up a row")
    page = await visit("/", java_script_enabled=False, viewport={"width": 360, "height": 700})
    await page.get_by_role("link", name="look up a row").click()
    await page.get_by_role("link", name="line 603").first.click()
    await expect(page.locator(".line.failed:target")).to_contain_text("mcp.db.fail")
    await expect(page.locator(".line.failed")).to_be_in_viewport()
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_a_run_appears_is_approved_and_resumes(site, visit):
    page = await visit("/")
    run = await site.run(SENDING, "waiting", intent="write to Ada", args={"to": "ada"})
    await page.clock.fast_forward(2_000)
    await page.get_by_role("link", name="write to Ada").click()
    await page.get_by_role("button", name="Approve").click()
    await expect(page.get_by_text("Your answer is recorded")).to_be_visible()

    assert (await site.fuse.resume(run.trace_id)).result == "sent"
    assert site.log.calls() == [("db:send", {"to": "ada"})]
    await page.clock.fast_forward(2_000)
    await expect(page.locator(".heading .status")).to_have_text("OK")


async def test_a_question_is_not_swapped_under_the_reader(site, visit):
    await site.run(SENDING, "waiting", args={"to": "ada"})
    page = await visit("/approvals")
    await site.run(SENDING, "waiting", args={"to": "eve"})
    await page.clock.fast_forward(2_000)
    await expect(page.get_by_role("link", name="Reload")).to_be_visible()
    await expect(page.locator(".asked .value")).to_have_text(['{to: "ada"}'])
