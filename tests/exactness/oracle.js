// Runs function bodies as they are, in Deno's own realm, with their tool calls sent one at a time.
// Its arguments are the upstream's command. For each line of stdin it prints the program's logs, a NUL, and the outcome.

const AsyncFunction = (async () => {}).constructor;
const [command, ...commandArguments] = Deno.args;
const upstream = new Deno.Command(command, { args: commandArguments, stdin: "piped", stdout: "piped" }).spawn();
const requests = upstream.stdin.getWriter();
const responses = lines(upstream.stdout);

/** Calls and timers that the program has started, and that may outlive its result. */
const unfinished = new Set();
const called = new Set();
let lastCall = Promise.resolve();

async function* lines(stream) {
  let rest = "";
  for await (const chunk of stream.pipeThrough(new TextDecoderStream())) {
    const whole = (rest + chunk).split("\n");
    rest = whole.pop();
    yield* whole;
  }
}

async function exchange(request) {
  await requests.write(new TextEncoder().encode(`${request}\n`));
  const { result } = JSON.parse((await responses.next()).value);
  // As over any real transport, an answer comes in a turn of its own.
  await new Promise((resolve) => setImmediate(resolve));
  if (result.isError) throw Object.assign(new Error(result.content[0].text), { name: "ToolError" });
  return JSON.parse(result.content[0].text);
}

function call(name, values) {
  const request = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: values } });
  const answer = lastCall.then(() => exchange(request));
  called.add(`db:${name}`);
  const thisCall = lastCall = answer.catch(() => {}).then(() => unfinished.delete(thisCall));
  unfinished.add(thisCall);
  return answer;
}

const globals = {
  mcp: { db: new Proxy({}, { get: (_, name) => (values) => call(name, values) }) },
  setTimeout(callback, delay) {
    const timer = setTimeout(() => (unfinished.delete(timer), callback()), delay);
    unfinished.add(timer);
    return timer;
  },
  clearTimeout(timer) {
    unfinished.delete(timer);
    clearTimeout(timer);
  },
};

async function run({ body, args }) {
  const outcome = { result: null, error: null };
  called.clear();
  try {
    const program = new AsyncFunction("args", ...Object.keys(globals), body);
    outcome.result = JSON.parse(JSON.stringify(await program(args, ...Object.values(globals))));
  } catch (error) {
    outcome.error = error.name === "ToolError" ? error.message : String(error);
  }
  while (unfinished.size) await new Promise((resolve) => setTimeout(resolve, 1));
  return { ...outcome, called: [...called], ...await call("reset", {}) };
}

for await (const line of lines(Deno.stdin.readable)) console.log(`\0${JSON.stringify(await run(JSON.parse(line)))}`);
await requests.close();
