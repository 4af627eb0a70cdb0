/**
 * The steps of a recipe (server/dagfuse/compiler/optimize/recipes.py). Each does what the language would, or throws where that
 * could run any of the program's code.
 */

import {
  append,
  apply,
  bare,
  getOwnPropertyDescriptor,
  getPrototypeOf,
  hasOwn,
  isArray,
  list,
} from "../realm/intrinsics.ts";
import type { Support } from "./plan.ts";

const DOUBT = Symbol("doubt");
const realm = globalThis;
const { ownKeys } = Reflect;
const { join } = Array.prototype;
const { trim, toLowerCase, toUpperCase, slice, substring, padStart, padEnd } = String.prototype;
const { abs, ceil, floor, max, min, round, trunc } = Math;

type Pure = Record<string, (...values: never[]) => unknown>;

/** By the type of the receiver. */
const PURE = bare<Record<string, Pure>>({
  undefined: {
    String,
    Number,
    parseInt,
    parseFloat,
    encodeURIComponent,
    encodeURI,
    abs,
    ceil,
    floor,
    max,
    min,
    round,
    trunc,
  },
  string: { trim, toLowerCase, toUpperCase, slice, substring, padStart, padEnd, toString: String.prototype.toString },
  number: { toFixed: Number.prototype.toFixed, toString: Number.prototype.toString },
});

export class Guards {
  readonly #support: Support;

  constructor(support: Support) {
    this.#support = support;
  }

  primitive(value: unknown): unknown {
    if ((typeof value === "object" && value !== null) || typeof value === "function") throw DOUBT;
    return value;
  }

  get(holder: unknown, key: PropertyKey): unknown {
    if (holder === null || holder === undefined) throw DOUBT;
    for (let level = holder; level !== null; level = getPrototypeOf(level)) {
      if (this.#support.isProxy(level)) throw DOUBT;
      const property = getOwnPropertyDescriptor(level, key);
      if (property === undefined) continue;
      if (!hasOwn(property, "value")) throw DOUBT;
      return property.value;
    }
  }

  global(name: string): unknown {
    return this.get(realm, name);
  }

  /** Safe to spread. */
  data(value: unknown): unknown {
    if (value === null || value === undefined) return value;
    if (this.#support.isProxy(value)) throw DOUBT;
    const names = ownKeys(value as object);
    for (let i = 0; i < names.length; i++) this.get(value, names[i]);
    return value;
  }

  call(name: string, receiver: unknown, values: unknown[]): unknown {
    if (name === "join" && this.isPlainArray(receiver)) {
      const items = list();
      for (let i = 0; i < receiver.length; i++) append(items, this.primitive(this.get(receiver, i)));
      return apply(join, items, values);
    }
    const functions = PURE[typeof receiver];
    if (functions === undefined || !hasOwn(functions, name)) throw DOUBT;
    return apply(functions[name], receiver, values);
  }

  isPlainArray(value: unknown): value is unknown[] {
    return !this.#support.isProxy(value) && isArray(value);
  }
}
