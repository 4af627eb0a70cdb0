"""The suite's MCP server, made to answer calls in the order that they arrive, so that a program has one outcome."""

import os

from tests.support.upstream import TOOLS, Call, Server, write

FIRST_STATE = {"k0": 4, "k1": 5, "k2": 6}


class ResettingCall(Call):
    @write
    def reset(self):
        """Give the writes so far and the state that they led to, and start afresh"""
        history = {"writes": self.server.writes[:-1], "state": self.server.state}
        self.server.writes, self.server.state = [], dict(FIRST_STATE)
        return history


class OrderedServer(Server):
    def __init__(self):
        super().__init__("db", os.devnull, {"state": FIRST_STATE})
        self.writes = []

    def receive(self, message):
        if message.get("method") != "tools/call":
            super().receive(message)
            return
        name, arguments = message["params"]["name"], message["params"].get("arguments", {})
        if not TOOLS[name]["annotations"]["readOnlyHint"] or arguments.get("key") == "tripwire":
            self.writes.append([name, arguments])
        self.respond(message, ResettingCall(self, message).result, name, arguments)


if __name__ == "__main__":
    OrderedServer().serve()
