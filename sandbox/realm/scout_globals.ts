/** In a scout, the built-ins and operators that would turn a stand-in into a plain value pass it on instead. */

import { apply, install, NativeProxy } from "./intrinsics.ts";
import { DERIVING, type StandIns, TESTS } from "./stand_ins.ts";

type Native = (...values: unknown[]) => unknown;

export function installScoutGlobals(standIns: StandIns): void {
  /** `divert` gives the result in a box, or nothing if the built-in should do its own work. */
  function wrap(holder: object, name: string, divert: (self: unknown, values: unknown[]) => [unknown] | undefined) {
    const native = Reflect.get(holder, name) as Native | undefined;
    if (typeof native !== "function") return;
    const handler = {
      apply: (_: Native, self: unknown, values: unknown[]) =>
        (divert(self, values) ?? [apply(native, self, values)])[0],
    };
    install(holder, name, new NativeProxy(native, handler));
  }

  for (const name of ["Number", "parseInt", "parseFloat", "encodeURIComponent", "JSON.parse"]) {
    const [holder, key] = name === "JSON.parse" ? [JSON, "parse"] : [globalThis, name];
    wrap(holder, key, (_, [first, ...rest]) => {
      const standIn = standIns.behind(first);
      return standIn && [standIns.applied(name, standIn, rest)];
    });
  }
  wrap(JSON, "stringify", (_, [value, replacer, indent]) => {
    if (!standIns.has(value) || replacer || !indent) return undefined;
    return [standIns.applied("JSON.stringify", value, [null, indent])];
  });
  wrap(Array, "isArray", (_, [value]) => standIns.has(value) ? [Array.isArray(standIns.likeness(value))] : undefined);
  wrap(RegExp.prototype, "test", (pattern, [text]) => {
    const standIn = standIns.behind(text);
    return standIn && [standIn.match(firstMatchOf(pattern as RegExp)) !== null];
  });
  wrap(RegExp.prototype, "exec", (pattern, [text]) => {
    // A global pattern is run in a loop until it finds no more.
    if (!standIns.has(text) || (pattern as RegExp).global) return undefined;
    return [standIns.behind(text)!.match(pattern)];
  });
  for (const name of `${TESTS} ${DERIVING}`.split(" ").filter((name) => name !== "toString")) {
    wrap(String.prototype, name, (text, values) => {
      const standIn = typeof text === "string" ? standIns.behind(text) : undefined;
      return standIn && [standIn[name](...values)];
    });
  }
}

/** A program's `a + b` arrives as `(a, 0, b)`. Each has a function of its own, which V8 can make fast for numbers. */
export function scoutOperators(standIns: StandIns): Record<string, (a: number, _: unknown, b: number) => unknown> {
  const { areEqual, computed, ordered } = standIns;
  return {
    "===": (a, _, b) => areEqual(a, b) ?? a === b,
    "!==": (a, _, b) => !(areEqual(a, b) ?? a === b),
    "==": (a, _, b) => areEqual(a, b) ?? a == b,
    "!=": (a, _, b) => !(areEqual(a, b) ?? a == b),
    "<": (a, _, b) => ordered(a, b, a < b),
    "<=": (a, _, b) => ordered(a, b, a <= b),
    ">": (a, _, b) => ordered(a, b, a > b),
    ">=": (a, _, b) => ordered(a, b, a >= b),
    "+": (a, _, b) => computed(a, "+", b) ?? computed(b, "+", a) ?? a + b,
    "*": (a, _, b) => computed(a, "*", b) ?? computed(b, "*", a) ?? a * b,
    "-": (a, _, b) => computed(a, "-", b) ?? a - b,
    "/": (a, _, b) => computed(a, "/", b) ?? a / b,
    "unary +": (_, a) => standIns.behind(a) ? Number(a) : +(a as number),
  };
}

function firstMatchOf({ source, flags }: RegExp): RegExp {
  return new RegExp(source, flags.replace(/[gy]/g, ""));
}
