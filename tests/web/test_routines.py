import html
import re

from playwright.async_api import expect

from dagfuse.models.routine import Program
from tests.web.conftest import hidden_fields, text_of, yes

REPORT = 'await mcp.db.send({ to: args.to, subject: args.apiKey }); return "sent";'


async def test_a_run_becomes_a_routine_in_the_browser(site, visit):
    reply = await site.run(REPORT, args={"to": "team@example.com", "apiKey": "hunter2222"}, approve=yes)
    site.log.clear()
    page = await visit(f"/traces/{reply.trace_id}")
    await page.get_by_role("link", name="Make a routine").click()
    await page.get_by_label("Name").fill("report")
    await page.get_by_label("Cron expression").fill("0 8 * * MON-FRI")
    await page.get_by_label("Time zone").fill("Europe/Paris")
    await page.get_by_role("button", name="Rehearse").click()
    await expect(page.get_by_role("alert")).to_contain_text("Give the secret itself")
    await page.get_by_label("args, as JSON").fill('{"to": "team@example.com", "apiKey": "hunter2222"}')
    await page.get_by_role("button", name="Rehearse").click()
    await expect(page.locator(".allowance")).to_contain_text('call db:send once, if to is "team@example.com"')
    assert "hunter2" not in await page.inner_text("body")
    assert (site.log.sent(), await site.fuse.routines.list()) == ([], [])

    await page.get_by_role("button", name="Approve the routine").click()
    await expect(page.locator("#standing")).to_contain_text(re.compile(r"Next\s*\w{3} [\d-]+ 08:00 CES?T"))
    assert "hunter2" not in await page.content()
    await page.get_by_role("button", name="Run now").click()
    await page.get_by_role("link", name="report", exact=True).click()
    await page.get_by_role("button", name="Pause").click()
    await expect(page.locator("#standing")).to_contain_text("paused by a person")
    await expect(page.locator("#runs")).to_contain_text("by hand")
    assert site.log.calls() == [("db:send", {"to": "team@example.com", "subject": "hunter2222"})]


async def test_only_the_code_that_was_shown_is_approved(site, owner, stranger):
    async def save(to):
        reply = await site.run(f'const subject = "Hi"; await mcp.db.send("{to}", subject)', intent="hi", approve=yes)
        await site.fuse.capabilities.rename(reply.capability, "team:greet")

    await save("a@team")
    form = hidden_fields(await owner.get("/routines?capability=team:greet")) | {
        "name": "hi",
        "args": '{"subject": "<b>"}',
    }
    assert (await stranger.post("/routines", data=form)).status_code == 401
    assert (await owner.post("/routines", data=form | {"csrf": ""})).status_code == 403
    assert "bad minute" in (await owner.post("/routines", data=form | {"cron": "61 * * * *"})).text

    def approval(page):
        assert "<b>" in text_of(page) and "<b>" not in page.text
        return hidden_fields(page) | {"approves": html.unescape(re.search('"approves" value="(.*?)"', page.text)[1])}

    shown = approval(await owner.post("/routines", data=form))
    await site.fuse.capabilities.delete("team:greet")
    await save("x@else")
    changed = await owner.post("/routines", data=shown)
    assert "The code has changed" in changed.text and await site.fuse.routines.list() == []
    await owner.post("/routines", data=approval(changed))
    assert [routine["name"] for routine in (await owner.get("/api/routines")).json()["routines"]] == ["hi"]


async def test_a_routine_in_trouble_shows_on_every_page(site, owner):
    routines = site.fuse.routines
    for name, code in (("broken", 'await mcp.db.fail("<i>no such row</i>")'), ("bold", 'await mcp.db.send("a@x")')):
        await routines.add(await routines.draft(name, Program(code=code), allow=[]), "a test")
        await site.fuse.resume(await routines.start(name))
    for path in ("/", "/capabilities", "/approvals", "/rules", "/servers", "/routines", "/routines/bold", "/nowhere"):
        page = await owner.get(path)
        assert "Routine bold waits for a person" in page.text and "<i>" not in page.text
        assert re.search("Routine broken failed: .*<i>no such row</i>", text_of(page)), path

    form = hidden_fields(page)
    assert (await owner.post("/routines/bold/allow", data=form | {"allow": '["db.send"]'})).status_code == 400
    assert (
        "db:send any number of times"
        in (await owner.post("/routines/bold/allow", data=form | {"allow": '"db:send"'})).text
    )
    assert "Routine broken" not in (await owner.post("/routines/broken/remove", data=form)).text
