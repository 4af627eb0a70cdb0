/** The language's operators and tests, for values that may be unknown. The rewritten program calls these. */

import { isArray, uncurry } from "../realm/intrinsics.ts";
import { UNSURE } from "./signals.ts";
import { factsOf, isInDoubt, isUnknown, UNKNOWN } from "./unknowns.ts";

type Formula = (...operands: unknown[]) => unknown;

const includes = uncurry(Array.prototype.includes);

/** What an unknown leaves in the array or object that it is spread into. */
const GAP = Symbol("gap");
const SPREAD_GAP = Object.assign(Object.create({ [Symbol.iterator]: () => [GAP].values() }), { [GAP]: true });

/** Whether its truth is known. If so, the value itself tests as the real one would. */
export function isDecided(value: unknown): boolean {
  const facts = factsOf(value);
  return !facts || !!facts.wasObject || !!facts.atLeast;
}

export function decided(value: unknown): unknown {
  if (!isDecided(value)) throw UNSURE;
  return value;
}

export function known(value: unknown): unknown {
  if (isUnknown(value)) throw UNSURE;
  return value;
}

/** It is known which object it is, if not what that holds. */
export function located(value: unknown): unknown {
  return factsOf(value)?.wasObject ? value : known(value);
}

export function compute(formula: Formula, ...operands: unknown[]): unknown {
  for (let at = 0; at < operands.length; at++) if (isInDoubt(operands[at])) return bounded(formula, operands, at);
  try {
    return formula(...operands);
  } catch (error) {
    if (error === UNSURE) return UNKNOWN;
    throw error;
  }
}

/** `i < queue.length` holds for the elements that the queue is known to have, whatever is still to join them. */
function bounded(formula: Formula, operands: unknown[], at: number): unknown {
  const least = factsOf(operands[at])?.atLeast;
  const other = operands.length === 1 ? 0 : operands[1 - at];
  if (least === undefined || operands.length > 2 || typeof other !== "number") return UNKNOWN;
  const [a, b, c] = [least, other > least ? other : least, Infinity].map((n) => formula(...operands.with(at, n)));
  return typeof a === "boolean" && a === b && b === c ? a : UNKNOWN;
}

/** An array keeps its own `length` even when it has become unknown. */
export function measured(value: unknown): unknown {
  return factsOf(value)?.wasObject ? Reflect.getPrototypeOf(value as object) : value;
}

export function spread(value: unknown): unknown {
  return isInDoubt(value) ? SPREAD_GAP : value;
}

export function gathered(literal: object): unknown {
  return GAP in literal || (isArray(literal) && includes(literal, GAP)) ? UNKNOWN : literal;
}

export function enumerated(value: unknown): unknown {
  if (isInDoubt(value)) throw UNSURE;
  return value;
}

/** For a `for…of`, whose collection may become unknown on the way. */
export function elements(collection: unknown): unknown {
  if (factsOf(collection)?.first || isArray(known(collection))) return arrayElements(collection as unknown[]);
  return collection instanceof Set || collection instanceof Map ? members(collection, collection) : collection;
}

function* arrayElements(array: unknown[]): Generator<unknown> {
  for (let at = 0;; at++) {
    const held = isUnknown(array) ? factsOf(array)!.first ?? [] : array;
    if (at >= held.length) return known(array);
    yield held[at];
  }
}

export function* members(collection: unknown, listed: Iterable<unknown>): Generator<unknown> {
  for (const member of listed) {
    yield member;
    known(collection);
  }
}
