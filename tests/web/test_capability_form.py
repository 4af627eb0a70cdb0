"""Running a capability from its page."""

import re

from playwright.async_api import expect

from dagfuse.models.capability import Parameter
from dagfuse.web.views.parameters import arguments_of, fields_of
from tests.web.conftest import hidden_fields, press, text_of, yes

GREETING = """const people = ["ada", "bob"];
const subject = "Hello";
for (const to of people) await mcp.db.send({ to, subject: subject + args.mark });
return people.length;"""


async def test_it_is_rehearsed_run_and_approved_without_scripts_or_an_agent(site, visit):
    saved = await site.run(GREETING, intent="greet people", args={"mark": "."}, approve=yes)
    site.log.clear()
    page = await visit(f"/capabilities/{saved.capability}", java_script_enabled=False)
    await expect(page.get_by_label("subject")).to_have_value("Hello")
    await page.get_by_label("mark").fill('"!"\n<b>\u202e')
    await page.get_by_label("people").fill('["eve", ')
    await press(page, "Run")
    await expect(page.get_by_role("alert")).to_contain_text("people takes string[], written as JSON")

    await page.get_by_label("people").fill('["eve", "ian", "zoe"]')
    await press(page, "Rehearse")
    await expect(page.locator("#rehearsal .asked .value")).to_contain_text(["eve", "ian", "zoe"])
    assert (site.log.sent(), await site.fuse.waiting()) == ([], [])

    await press(page, "Run")
    await page.get_by_label("Row 2").uncheck()
    await press(page, "Approve")
    [run, *_] = await site.fuse.traces()
    assert run.status != "waiting" and (await site.fuse.resume(run.trace_id)).result == 3
    assert site.log.calls() == [("db:send", {"to": to, "subject": 'Hello"!"\n<b>\u202e'}) for to in ("eve", "zoe")]
    assert [(one.name, one.use_count) for one in await site.fuse.capabilities.list()] == [(saved.capability, 2)]


async def test_its_call_works_as_pasted(site, visit):
    code = f"""const big = 2n ** 3n, id = 9007199254740993n, odd = "</code>\\u202e\\n", long = "{"x" * 300}";
        const password = "correct horse";
        await mcp.db.get({{ key: "a" }});
        return [`${{big}} ${{id}}`, odd, long.length, password.length, args["first name"]];"""
    saved = await site.run(code, intent="echo them", args={"first name": "Ada"})
    page = await visit(f"/capabilities/{saved.capability}")
    pasted = await page.locator("#call").inner_text()
    assert "odd: " in pasted and "horse" not in pasted
    again = await site.run(pasted, args={"first name": "Eve", "password": "battery"})
    assert again.result == [*saved.result[:3], 7, "Eve"]


async def test_a_form_that_is_sent_twice_runs_once(site, owner):
    saved = await site.run('await mcp.db.increment({ key: "n" })', intent="count")
    address = f"/capabilities/{saved.capability}"
    form = hidden_fields(await owner.get(address)) | {"start": "true"}
    first, second = await owner.post(address, data=form), await owner.post(address, data=form)
    assert "already started a run" in text_of(second) and first.url.path in second.text
    await site.fuse.resume(first.url.path.rpartition("/")[2])
    assert site.log.sent() == ["db:increment"] * 2


async def test_its_runs_are_titled_by_it(site, owner):
    await site.run('await mcp.db.send({ to: "ada" })', save_as="mail:greet", approve=yes)

    async def titles(path):
        return re.findall(r'(?:<h1>|<h2>|<a id="run-[^>]*>)<bdi>(.*?)</bdi>', (await owner.get(path)).text)

    address = "/capabilities/mail:greet"
    await owner.post(address, data=hidden_fields(await owner.get(address)))
    started = await owner.post(address, data=hidden_fields(await owner.get(address)) | {"start": "true"})
    await site.fuse.resume(started.url.path.rpartition("/")[2])
    assert [run.status for run in await site.fuse.traces()] == ["waiting", "rehearsed", "ok"]
    assert await titles(started.url.path) == await titles("/approvals") == ["mail:greet"]
    assert (await titles("/"))[:2] == ["mail:greet", "Rehearsal of mail:greet"]


def test_only_changed_fields_are_passed_and_a_cleared_default_does_not_return():
    defaults = {"plain": "a\nb", "windows": "a\r\nb", "hidden": "a\u202e", "big": 2**70, "list": [{"é": "\0"}] * 9}
    types = {"big": "bigint", "list": "object[]"}
    parameters = [
        Parameter(name=name, type=types.get(name, "string"), default=value, constant=True)
        for name, value in defaults.items()
    ]
    parameters.append(Parameter(name="extra", type="unknown"))
    sent = {field.name: field.text.replace("\n", "\r\n") for field in fields_of(parameters)}
    assert arguments_of(fields_of(parameters, sent)) == {}
    changed = sent | {"parameter-plain": "", "parameter-extra": "some words"}
    assert arguments_of(fields_of(parameters, changed)) == {"plain": "", "extra": "some words"}
