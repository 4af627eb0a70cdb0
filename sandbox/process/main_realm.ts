/** Making this process's own realm fit for a program that needs the web globals. */

import process from "node:process";
import vm from "node:vm";

const WEB_GLOBALS = [
  "URL",
  "URLSearchParams",
  "TextEncoder",
  "TextDecoder",
  "atob",
  "btoa",
  "structuredClone",
  "crypto",
  "DOMException",
];
// Temporal is here because Deno's console formats only its own realm's.
const MAIN_REALM_NAME = new RegExp(`\\b(?:${WEB_GLOBALS.join("|")}|Temporal|globalThis)\\b`, "g");

export function needsMainRealm(script: string): boolean {
  // A string, a comment or a pattern can take any character, and code cannot: so V8 tells which a name is in.
  const marked = script.replace(MAIN_REALM_NAME, "$&\u00a7");
  if (marked.length === script.length) return false;
  try {
    new vm.Script(marked);
    return false;
  } catch {
    return true;
  }
}

/** Those that hold no state, for a look ahead. */
export function lendableGlobals(): Record<string, CallableFunction> {
  return { URL, URLSearchParams, TextEncoder, TextDecoder, atob, btoa } as unknown as Record<string, CallableFunction>;
}

/** Leaves the language's own globals and the web globals. */
export function clearMainRealm(): void {
  const language = Object.getOwnPropertyNames(vm.createContext(vm.constants.DONT_CONTEXTIFY));
  const kept = new Set<PropertyKey>([...language, ...WEB_GLOBALS]);
  // Deno loads these on first use, which may need what is about to go.
  for (const name of WEB_GLOBALS) Reflect.get(globalThis, name);
  for (const name of Reflect.ownKeys(globalThis)) {
    if (!kept.has(name)) Reflect.deleteProperty(globalThis, name);
  }
  // The global object is an EventTarget, and all that Deno needs of that is to dispatch "unload".
  Reflect.setPrototypeOf(globalThis, Object.defineProperty({}, "dispatchEvent", { value: () => true }));
}

/** The AES-CTR key stream of `key`: unpredictable without the key, and the same again when a run is replayed. */
export function randomStream(key: string): (target: Uint8Array) => void {
  const { createCipheriv } = process.getBuiltinModule("node:crypto");
  const cipher = createCipheriv("aes-256-ctr", Uint8Array.fromHex(key), new Uint8Array(16));
  return (target) => target.set(cipher.update(new Uint8Array(target.length)));
}
