"""Writes a signature for every tool of a catalogue, and has `deno check` judge them.

    python benchmarks/signatures.py TOOLS.json

TOOLS.json is a list of tools as MCP's `tools/list` gives them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from deno import find_deno_bin

from dagfuse.upstream.schema.signatures import signature


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tools", type=Path)
    listed = json.loads(parser.parse_args().tools.read_bytes())
    tools = [SimpleNamespace(input_schema=t["inputSchema"], output_schema=t.get("outputSchema")) for t in listed]

    started = time.process_time()
    signatures = [signature(tool) for tool in tools]
    seconds = time.process_time() - started

    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "signatures.ts")
        lines = [f"export type Tool{index} = {text};" for index, text in enumerate(signatures)]
        module.write_text("\n".join(lines), encoding="utf-8")
        checked = subprocess.run([find_deno_bin(), "check", "--quiet", "--no-config", module])

    lengths = [len(text) for text in signatures]
    schemas = sum(len(json.dumps([t.input_schema, t.output_schema], ensure_ascii=False)) for t in tools)
    print(f"{len(tools)} signatures, {seconds / len(tools) * 1000:.3f} ms of CPU time each")
    print(f"characters: median {statistics.median(lengths):.0f}, most {max(lengths)}")
    print(f"together {sum(lengths) / schemas:.0%} of the length of their schemas")
    print("deno check", "accepts them all" if checked.returncode == 0 else "FAILED")
    return checked.returncode


if __name__ == "__main__":
    sys.exit(main())
