/** Turns the body of an async function from TypeScript into JavaScript. V8 decides what is a syntax error. */

import { SourceMap, stripTypeScriptTypes } from "node:module";
import vm from "node:vm";
import type { Prepared, Refusal } from "../protocol.ts";
import { syntaxErrorPosition } from "./internals.ts";

/** On a line of its own, so that the body's columns hold and its lines are off by exactly one. */
const OPENING = "async function $program() {";
const SOURCE_MAP = "\n//# sourceMappingURL=data:application/json;base64,";
const LINE_BREAK = /\r\n|[\n\r\u2028\u2029]/;
/** JavaScript would take `f<T>(x)` for two comparisons. */
const TYPE_ARGUMENTS = /<[^]*?[^=]>\s*(?:\?\.\s*)?[(`]/y;
const ASYNC_AND_GAP = /\basync((?:\s|\/\/.*\r?\n)+)\(/g;
/** No type can cause these, and the type stripper would drop a getter's parameter or unescape `\u0023`. */
const NOT_ABOUT_TYPES = /^(?:Getter must not have any formal parameters|Invalid or unexpected token)/;

const wrap = (body: string) => `${OPENING}\n${body}\n}`;
const unwrap = (code: string) => code.slice(OPENING.length + 1, -2);

export function prepare(text: string): Prepared | Refusal {
  const asJavaScript = check(text);
  TYPE_ARGUMENTS.lastIndex = text.indexOf("<");
  if (!asJavaScript && !TYPE_ARGUMENTS.test(text)) return { javascript: text };
  if (asJavaScript && NOT_ABOUT_TYPES.test(asJavaScript.message) && !isAtDecorator(text, asJavaScript)) {
    return asJavaScript;
  }

  const stripped = strip(text);
  const problem = stripped === undefined ? undefined : check(stripped);
  if (stripped !== undefined && !problem) return { javascript: stripped };
  // TypeScript's parser refuses some of sloppy mode, such as octal literals.
  if (!asJavaScript) return { javascript: text };
  return problem ?? transform(text, asJavaScript);
}

function isAtDecorator(text: string, { line = 1, column = 1 }: Refusal): boolean {
  return text.split(LINE_BREAK)[line - 1]?.[column - 1] === "@";
}

/** Blanks the types out, which keeps every position. */
function strip(text: string): string | undefined {
  try {
    return unwrap(stripTypeScriptTypes(wrap(text))).replace(ASYNC_AND_GAP, (whole, gap: string, at: number) => {
      // In `async <T,>` and a line break, the `(` must move up to where the `<` was, or `async` would stand alone.
      const opening = text.slice(at + "async".length, at + whole.length).search(/\S/);
      const hadTypeParameters = text[at + "async".length + opening] === "<";
      return hadTypeParameters ? `async${gap.slice(0, opening)}(${gap.slice(opening + 1)} ` : whole;
    });
  } catch {
    return undefined;
  }
}

/** Enums and parameter properties need new code, which comes reformatted and with a source map. */
function transform(text: string, asJavaScript: Refusal): Prepared | Refusal {
  let output: string;
  try {
    output = stripTypeScriptTypes(wrap(text), { mode: "transform", sourceMap: true });
  } catch {
    return extraBrace(text, stripTypeScriptTypes) ?? furthest(asJavaScript, typeScriptError(text));
  }
  const mapStart = output.lastIndexOf(SOURCE_MAP);
  const map = JSON.parse(atob(output.slice(mapStart + SOURCE_MAP.length)));
  if (!output.startsWith(OPENING) || !map.mappings.startsWith("AAAA")) {
    return { ...asJavaScript, message: "Decorators, and `using` beside an enum, are not supported." };
  }
  // Lines are deltas: starting at -1 takes the opening's line out of all that follow.
  const payload = { version: 3, sources: ["program.ts"], names: [], mappings: `AADA${map.mappings.slice(4)}` };
  const javascript = output.slice(OPENING.length, output.lastIndexOf("}", mapStart));

  const problem = check(javascript);
  if (!problem) return { javascript, sourceMap: JSON.stringify(payload) };
  const origin = new SourceMap({ ...map, ...payload }).findEntry((problem.line ?? 1) - 1, (problem.column ?? 1) - 1);
  return "originalLine" in origin
    ? syntaxError(problem.message, text, origin.originalLine + 1, origin.originalColumn + 1)
    : asJavaScript;
}

/** The parser that got further was reading the right language. On a tie, V8 says it better. */
function furthest(first: Refusal, second: Refusal | undefined): Refusal {
  if (!second) return first;
  const lead = (second.line ?? 0) - (first.line ?? 0) || (second.column ?? 0) - (first.column ?? 0);
  return lead > 0 ? second : first;
}

function typeScriptError(text: string): Refusal | undefined {
  // Its columns are display widths, so give it text in which each UTF-16 unit is one wide.
  const narrow = text.replaceAll("\t", " ").replace(/(?![\s\p{Pi}\p{Pf}])\P{ASCII}/gu, (c) => "x".repeat(c.length));
  try {
    stripTypeScriptTypes(wrap(narrow), { mode: "transform" });
  } catch (error) {
    const found = /^(?:SyntaxError: )?(.*)[^]*?^\s*at file:\S*:(\d+):(\d+)$/m.exec((error as Error).message);
    if (found) return syntaxError(found[1].replace(/\. Expected .{40,}/, ""), text, +found[2] - 1, +found[3]);
  }
}

function check(body: string): Refusal | undefined {
  const stackTraceLimit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return strayBrace(body, declared(wrap(body)));
  } catch (error) {
    if (error instanceof RangeError) return { kind: "limit", message: "The program is nested too deeply to be read." };
    const { line = 2, column = 1 } = syntaxErrorPosition(error) ?? {};
    const { message } = error as Error;
    if (line - 1 <= body.split(LINE_BREAK).length) return syntaxError(message, body, line - 1, column);
    return extraBrace(body) ?? syntaxError("Unexpected end of input", body, Infinity, 1);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** The source of the function that `code` begins with. It is hoisted past the return, so none of `code` runs. */
function declared(code: string): string {
  return String(vm.compileFunction(`return $program; ${code}`)());
}

/** Text can close the function and open another, and the whole still parse. */
function strayBrace(body: string, declaration: string): Refusal | undefined {
  if (declaration === wrap(body)) return undefined;
  const lines = declaration.split(LINE_BREAK);
  return syntaxError("Unexpected token '}'", body, lines.length - 1, lines.at(-1)!.length);
}

/** Finds a brace too many: the body then parses without the one that we add. */
function extraBrace(body: string, toJavaScript = (code: string) => code): Refusal | undefined {
  try {
    return strayBrace(body, declared(toJavaScript(`${OPENING}\n${body}`)));
  } catch {
    return undefined;
  }
}

/** A position past the text becomes its end. */
function syntaxError(message: string, text: string, line: number, column: number): Refusal {
  const lines = text.trimEnd().split(LINE_BREAK);
  const position = line > lines.length
    ? { line: lines.length, column: lines.at(-1)!.length + 1 }
    : { line: Math.max(line, 1), column };
  return { kind: "syntax", message: message.toWellFormed(), ...position };
}
