"""How often a tool that is suggested as a read is a write.

    python benchmarks/likely_reads.py TOOLS.json

TOOLS.json is LiveMCPBench's list of tools, each with its `server`. likely_reads_labels.json names the servers that are
held out, and the tools of each that are model-labelled as writes. Their other tools are labelled as reads.
"""

import argparse
import json
from pathlib import Path

from dagfuse.policy.likely_reads import why_it_looks_like_a_read
from dagfuse.upstream import Tool

WRITES = json.loads(Path(__file__).with_name("likely_reads_labels.json").read_text(encoding="utf-8"))


def is_suggested(entry: dict) -> bool:
    name = entry["name"].removeprefix(f"{entry['server']}.")  # the list adds it to names that two servers share
    return bool(why_it_looks_like_a_read(Tool(entry["server"], name, entry["description"] or "", entry["inputSchema"])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tools", type=Path)
    tools = [tool for tool in json.loads(parser.parse_args().tools.read_bytes()) if tool["server"] in WRITES]
    writes = [tool for tool in tools if tool["name"] in WRITES[tool["server"]]]
    suggested = [tool for tool in tools if is_suggested(tool)]
    wrong = [f"{tool['server']}:{tool['name']}" for tool in suggested if tool in writes]
    print(f"{len(tools)} tools of {len(WRITES)} servers: {len(tools) - len(writes)} reads, {len(writes)} writes")
    print(f"{len(suggested)} suggested, {len(wrong)} of them writes", *wrong)


if __name__ == "__main__":
    main()
