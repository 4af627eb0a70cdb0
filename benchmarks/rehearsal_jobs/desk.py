"""An office's MCP server of the awkward kind: writes answer with a sentence, and lists give five rows at a time."""

import itertools
import json

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

PEOPLE = ["ada", "bo", "cy", "di"]
STATUSES = ["open", "open", "review"]
TASKS = {
    100 + n: {
        "title": f"{['Fix', 'Write', 'Review'][n % 3]} {['login', 'billing', 'search', 'export', 'docs'][n % 5]}",
        "assignee": PEOPLE[n % 4],
        "status": STATUSES[n % 3],
        "due": f"2025-03-{n + 1:02}",
    }
    for n in range(28)
}
EMAILS = {
    500 + n: {"sender": f"{['news', 'ada', 'billing'][n % 3]}@example.com", "subject": f"Update {n}", "body": "Hello."}
    for n in range(21)
}
EVENTS = {
    700 + n: {"name": f"Sync with {PEOPLE[n % 4]}", "start": f"2025-03-{10 + n // 2}T{9 + n % 2 * 5:02}:00:00Z"}
    for n in range(9)
}
IDS = itertools.count(900)

server = MCPServer("desk", log_level="CRITICAL")
read = server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
write = server.tool(structured_output=False)


def matching(table: dict, query: str) -> list[dict]:
    return [{"id": key} | row for key, row in table.items() if query.lower() in json.dumps(row).lower()]


def row_of(table: dict, key: int) -> dict:
    if key not in table:
        raise ToolError(f"There is nothing with the id {key}.")
    return table[key]


@read
def search_tasks(assignee: str = "", status: str = "", page: int = 1) -> str:
    """Tasks as {tasks: [{id, title, assignee, status, due}], hasMore}, five to a page. Statuses: open, review, done"""
    found = [task for task in matching(TASKS, "") if assignee in task["assignee"] and status in task["status"]]
    return json.dumps({"tasks": found[page * 5 - 5 : page * 5], "hasMore": len(found) > page * 5})


@read
def get_task(id: int) -> str:
    """One task"""
    return json.dumps({"id": id} | row_of(TASKS, id))


@write
def create_task(title: str, assignee: str, due: str = "", parent: int | None = None) -> str:
    """Create a task. Answers like "Created task #123." """
    key = next(IDS)
    TASKS[key] = {"title": title, "assignee": assignee, "status": "open", "due": due, "parent": parent}
    return f"Created task #{key}."


@write
def update_task(id: int, field: str, value: str) -> str:
    """Change one field of a task. Answers "Task updated successfully." or says what is wrong"""
    if id not in TASKS:
        return "Task not found."
    TASKS[id][field] = value
    return "Task updated successfully."


@write
def comment(task_id: int, text: str) -> str:
    """Comment on a task"""
    row_of(TASKS, task_id)
    return "Comment added successfully."


@read
def search_emails(query: str = "") -> str:
    """The first five matching emails, as [{id, sender, subject, body}]"""
    return json.dumps(matching(EMAILS, query)[:5])


@write
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email"""
    return "Email sent successfully."


@write
def delete_email(id: int) -> str:
    """Delete an email"""
    return "Email deleted successfully." if EMAILS.pop(id, None) else "Email not found."


@read
def search_events(query: str = "") -> str:
    """The first five matching calendar events, as [{id, name, start}]"""
    return json.dumps(matching(EVENTS, query)[:5])


@write
def create_event(name: str, start: str, guests: list[str] | None = None) -> str:
    """Create a calendar event. Gives {id, link}"""
    key = next(IDS)
    EVENTS[key] = {"name": name, "start": start}
    return json.dumps({"id": key, "link": f"https://calendar.example.com/{key}"})


@write
def delete_event(id: int) -> str:
    """Delete a calendar event"""
    return "Event deleted successfully." if EVENTS.pop(id, None) else "Event not found."


if __name__ == "__main__":
    server.run()
