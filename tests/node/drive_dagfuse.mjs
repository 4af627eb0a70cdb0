// An official TypeScript client: `node drive_dagfuse.mjs OPTIONS_JSON`. It runs a program, approves, and prints what it saw.
const { modern, url, command, code } = JSON.parse(process.argv[2]);

async function handshakeSdk() {
  const from = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  return {
    ...(await from("client/index")),
    ...(await from("client/stdio")),
    ...(await from("client/streamableHttp")),
    elicitation: (await from("types")).ElicitRequestSchema,
  };
}

async function modernSdk() {
  return {
    ...(await import("@modelcontextprotocol/client")),
    ...(await import("@modelcontextprotocol/client/stdio")),
    elicitation: "elicitation/create",
    options: { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  };
}

const sdk = await (modern ? modernSdk() : handshakeSdk());
const capabilities = { elicitation: { form: {} } };
const client = new sdk.Client({ name: "typescript", version: "1" }, { capabilities, ...sdk.options });
const asked = [];
client.setRequestHandler(sdk.elicitation, ({ params }) => {
  asked.push(params.message);
  return { action: "accept", content: { approve: true } };
});

// A subclass negotiates on its own connection, where the class itself would start a second server to do so.
class Stdio extends sdk.StdioClientTransport {}

await client.connect(
  url
    ? new sdk.StreamableHTTPClientTransport(new URL(url))
    : new Stdio({ command: command[0], args: command.slice(1), env: process.env }),
);
const { tools } = await client.listTools();
const { structuredContent: reply } = await client.callTool({ name: "execute", arguments: { code } });
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), asked, reply }));
await client.close();
