"""Stands between dagfuse and a stdio server, and logs each call that arrives: `tap.py NAME LOG COMMAND...`."""

import json
import subprocess
import sys
from pathlib import Path

name, log, *command = sys.argv[1:]
with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as server:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message.get("method") == "tools/call":
            call = {"tool": f"{name}:{message['params']['name']}", "args": message["params"].get("arguments", {})}
            with Path(log).open("a") as file:
                file.write(json.dumps(call) + "\n")
        server.stdin.write(line)
