/** JSON text as the program's values, and a `JSON` global that copes with what a program cannot foresee in them. */

import {
  apply,
  bare,
  defineProperty,
  install,
  isObject,
  isSafeInteger,
  parse,
  regExpExec,
  stringify,
  table,
  weakGet,
  weakSet,
} from "./intrinsics.ts";

type Visitor = (this: unknown, key: string, value: unknown, context?: { source: string }) => unknown;

const toBigInt = BigInt;
const BigIntPrototype: { toJSON?: unknown } = BigInt.prototype as object;
const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };
const UNSAFE_DIGITS = 16;
// The digits are spelt out because V8 skips ahead faster on those than on a counted repeat.
const LONG_INTEGER = /(?:^|[\s,:[-])\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d\d+(?:$|[\s,\]}])/;
const INTEGER = /^-?\d+$/;

const toolResults = new WeakMap<object, true>();
/** The digits that `JSON.stringify` has written for a BigInt. Undefined until the program is handed one. */
let written: Record<string, true> | undefined;

/** Integers past 2^53 become BigInt. A reviver is many times slower, so it is used only where there may be one. */
export function readJson(text: string): unknown {
  return hasLongInteger(text) ? parse(text, keepDigits) : parse(text);
}

export function asToolResult(value: unknown): unknown {
  if (isObject(value)) weakSet(toolResults, value, true);
  return value;
}

export function installJson(): void {
  install(JSON, "parse", forgiving.parse);
  install(JSON, "stringify", forgiving.stringify);
}

const forgiving = {
  /** A program cannot know whether a tool's text will arrive parsed, so parsing a result again is no error. */
  parse(text: string, reviver?: Visitor): unknown {
    if (weakGet(toolResults, text)) {
      if (typeof reviver !== "function") return text;
      text = forgiving.stringify(text);
    }
    if (!written || typeof text !== "string" || !hasLongInteger(text)) return parse(text, reviver);
    // What was written for a BigInt is read back as one, or a copy made through JSON would round an id.
    return parse(text, function (this: unknown, key: string, value: unknown, context?: { source: string }) {
      if (isUnsafe(value) && written![context!.source]) value = toBigInt(context!.source);
      return typeof reviver === "function" ? apply(reviver, this, [key, value, context]) : value;
    });
  },

  /** Nor can it know that it will be handed a BigInt. Once it has been, a BigInt is written as its digits. */
  stringify(value: unknown, replacer?: Visitor, space?: string | number): string {
    if (!written || BigIntPrototype.toJSON) return stringify(value, replacer, space);
    if (typeof replacer === "function") {
      return stringify(value, function (this: unknown, key: string, found: unknown) {
        const replaced = apply(replacer, this, [key, found]);
        return typeof replaced === "bigint" ? digitsOf(replaced) : replaced;
      }, space);
    }
    // There may be a list of keys in the replacer's place. This method cannot stay: a replacer must see the BigInt.
    defineProperty(BigIntPrototype, "toJSON", TO_JSON);
    try {
      return stringify(value, replacer, space);
    } finally {
      delete BigIntPrototype.toJSON;
    }
  },
};

const TO_JSON = bare({
  configurable: true,
  value(this: bigint) {
    return digitsOf(this);
  },
});

function digitsOf(value: bigint): unknown {
  written![`${value}`] = true;
  return rawJSON(`${value}`);
}

function hasLongInteger(text: string): boolean {
  return text.length >= UNSAFE_DIGITS && regExpExec(LONG_INTEGER, text) !== null;
}

function isUnsafe(value: unknown): boolean {
  return typeof value === "number" && !isSafeInteger(value);
}

function keepDigits(_key: string, value: unknown, context?: { source: string }): unknown {
  if (!isUnsafe(value) || !regExpExec(INTEGER, context!.source)) return value;
  written ??= table();
  return toBigInt(context!.source);
}
