"""What a model reads about dagfuse. It stays the same size however many tools the upstreams have."""

import json
from collections.abc import Sequence
from typing import Any, get_args

from dagfuse.config.sections import Config
from dagfuse.models.base import Strategy
from dagfuse.models.trace import TraceStatus

INSTRUCTIONS = (
    "dagfuse stands in front of the user's other MCP servers. Find their tools with `discover`, then do the whole "
    "job in one TypeScript program with `execute`."
)

_SERVER_NAMES_CHARS = 300

_EXECUTE = """\
Run a TypeScript program that calls the user's MCP tools. Do the whole job in one program: {asking} Only the result \
comes back. {servers}

The code is the body of an async function:
const users = await mcp.db.query({{ sql: "SELECT * FROM users" }});
for (const u of users) if (u.active) await mcp.email.send({{ to: u.email }});
return users.length;

- Call mcp.<server>.<tool>({{...}}); write a hyphen as _. Get names and signatures from `discover`: don't guess.
- A call gives the tool's data, or else its text as a string; .json({{...}}) parses text that holds data. \
A failed call throws. If a result's type is `unknown`, return a sample first.
- Independent reads overlap by themselves. Writes go in order.
- No import, fetch, files or eval. You have console.log, setTimeout, URL, crypto and `args`.
- await mcp.state.get(key), .set(key, json), .delete(key), .keys(prefix) keep data between runs, e.g. what was seen.
- For a job that may recur, take inputs from `args` or top-level literal consts, look ids up in the program, and \
give `intent` and `saveAs`.

The reply's status:
- ok: `result` is the answer. Heed `warnings`. If `truncated`, the next program gets all of it from \
await mcp.result(traceId).
- error: `error` gives the line. Any `writes` were sent, and `execute` would send them again: call `resume` with \
the whole program mended, leaving their arguments as they were.
- waiting: only the user can approve. Do as `next` says.
- running: call `resume` to wait for it."""

_ASKS_ONCE = "if it needs approval, the user sees all its writes in one question, and exactly those are sent."
_ASKS_BY_STEP = "the user is asked before a step that needs approval."

_DISCOVER = """\
Find tools for `execute`. Say what you want to do; the best matches come first, each with the `call` to type and \
its TypeScript `signature`; ask for a tool by name to get all of its description. \
`capabilities` are saved programs that worked before, called like tools. \
`suggestedPath` is the sequence of steps that such jobs took. `servers` says which servers are up."""

_RESUME = """\
Go on with a run that is waiting, running, failed or interrupted; replies as `execute` does. To mend a failed run, \
give the WHOLE corrected program as `code`. A call with the same tool and arguments as a finished one takes its \
answer over and is not sent again, so do not change those arguments, nor add a Date.now() or random value before \
them. If a new write comes while finished ones are left over, the user is asked, unless you set `leftover`. """

_TRACE = """\
Read past runs. With no traceId: the latest runs, waiting and interrupted ones too. With traceId: that run's code, \
each step's value and time, and its tool calls. With resultOffset too: a page of a truncated result's JSON."""


def describe_tools(config: Config) -> list[dict[str, Any]]:
    """The entries of `tools/list`, as they go on the wire."""
    servers = [name for name, server in config.mcp_servers.items() if not server.disabled]
    reads_only = {"readOnlyHint": True, "openWorldHint": False}
    asking = _ASKS_ONCE if config.policy.rehearse and not config.policy.validate_layers else _ASKS_BY_STEP
    execute = _tool(
        "execute",
        _EXECUTE.format(asking=asking, servers=_name_servers(servers)),
        required=["code"],
        code=_property("string", "TypeScript or JavaScript"),
        intent=_property("string", "The job, in one sentence. A run that succeeds is saved under it for reuse"),
        args=_property("object", "The program's `args`"),
        strategy=_property("string", "How far operations are fused; the result is the same", enum=get_args(Strategy)),
        dryRun=_property("boolean", "Give the plan and run nothing"),
        rehearse=_property("boolean", "List the writes that it would make, and send none"),
        saveAs=_property("string", "A name such as mail:greet; later programs call mcp.mail.greet({...})"),
        timeoutMs=_property("integer", f"Default {config.limits.timeout_ms}", minimum=1),
    )
    discover = _tool(
        "discover",
        _DISCOVER,
        query=_property("string", "The job, in plain words. Leave it out to list tools"),
        server=_property("string", "Only this server's tools"),
        limit=_property("integer", "The most tools to give", minimum=1),
    )
    trusted = config.policy.trust_client_prompt
    resume = _tool(
        "resume",
        _RESUME + ("The user confirms this call, which approves what waits." if trusted else "It approves nothing."),
        required=["traceId"],
        traceId=_property("string", "From the reply of `execute`"),
        code=_property("string", "The mended program"),
        leftover=_property(
            "string",
            "keep: the code adds or reorders calls, and finished ones are still taken over. "
            "forget: the code does ONLY THE REST, and all of it is sent",
            enum=["keep", "forget"],
        ),
        fresh=_property(
            "boolean", "Make the reads since the last write again. Default: if a failed run's code is unchanged"
        ),
        wait=_property("boolean", "Wait for the user's answer"),
    )
    if trusted:
        resume["_meta"] = {"anthropic/requiresUserInteraction": True}
    trace = _tool(
        "trace",
        _TRACE,
        traceId=_property("string", "The run to read"),
        tool=_property("string", "List runs that called this server:tool"),
        status=_property("string", "List runs in this state", enum=get_args(TraceStatus)),
        limit=_property("integer", "The most runs to list", minimum=1),
        resultOffset=_property("integer", "0, then each page's nextOffset", minimum=0),
    )
    return [execute, discover | {"annotations": reads_only}, resume, trace | {"annotations": reads_only}]


def _name_servers(names: Sequence[str]) -> str:
    if not names:
        return "No servers are configured yet: the user can add them with `dagfuse init`."
    shown: list[str] = []
    room = _SERVER_NAMES_CHARS
    for name in names:
        # Counted as JSON, where a letter outside ASCII can take twelve characters.
        if (size := len(json.dumps(name))) <= room:
            shown.append(name)
            room -= size
    if left_out := len(names) - len(shown):
        shown.append(f"{left_out} more that `discover` lists")
    return f"Servers: {', '.join(shown)}."


def _tool(name: str, description: str, required: Sequence[str] = (), **properties: object) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(required)
    return {"name": name, "description": description, "inputSchema": schema}


def _property(json_type: str, description: str, **rules: object) -> dict[str, object]:
    return {"type": json_type, "description": description, **rules}
