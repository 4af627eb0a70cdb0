// @utcp/code-mode as a library, in front of one upstream: node utcp_driver.mjs COMMAND [ARG…]
// Reads one JSON string of code a line, and answers with the result and the milliseconds spent in the library.
import { createInterface } from "node:readline";
import "@utcp/mcp";
import { CodeModeUtcpClient } from "@utcp/code-mode";

console.log = console.info = console.error;
const [command, ...args] = process.argv.slice(2);
const client = await CodeModeUtcpClient.create();
await client.registerManual({
  name: "up",
  call_template_type: "mcp",
  config: { mcpServers: { db: { transport: "stdio", command, args } } },
});

for await (const line of createInterface({ input: process.stdin })) {
  const started = performance.now();
  const { result } = await client.callToolChain(JSON.parse(line), 60_000, 1024);
  process.stdout.write(JSON.stringify({ result, ms: performance.now() - started }) + "\n");
}
await client.close();
process.exit(0);
