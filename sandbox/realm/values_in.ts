/** JSON text as the program's values: its arguments, and the results of its calls. */

import { install, isObject, isSafeInteger, parse, regExpExec, stringify, weakGet, weakSet } from "./intrinsics.ts";

const toBigInt = BigInt;
const UNSAFE_DIGITS = 16;
// The digits are spelt out because V8 skips ahead faster on those than on a counted repeat.
const LONG_INTEGER = /(?:^|[\s,:[-])\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d+(?:$|[\s,\]}])/;
const INTEGER = /^-?\d+$/;

const toolResults = new WeakMap<object, true>();

/** Integers past 2^53 become BigInt. A reviver is many times slower, so it is used only where there may be one. */
export function readJson(text: string): unknown {
  return text.length >= UNSAFE_DIGITS && regExpExec(LONG_INTEGER, text) ? parse(text, keepDigits) : parse(text);
}

function keepDigits(_key: string, value: unknown, context?: { source: string }): unknown {
  const lostDigits = typeof value === "number" && !isSafeInteger(value) && regExpExec(INTEGER, context!.source);
  return lostDigits ? toBigInt(context!.source) : value;
}

export function readToolResult(text: string): unknown {
  const value = readJson(text);
  if (isObject(value)) weakSet(toolResults, value, true);
  return value;
}

/** A program cannot know whether a tool's text will arrive parsed, so parsing a result again is no error. */
export function installForgivingParse(): void {
  const forgiving = {
    parse(text: string, reviver?: Parameters<typeof parse>[1]): unknown {
      if (!weakGet(toolResults, text)) return parse(text, reviver);
      return typeof reviver === "function" ? parse(stringify(text), reviver) : text;
    },
  };
  install(JSON, "parse", forgiving.parse);
}
