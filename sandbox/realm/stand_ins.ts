/**
 * What a scout gets for an answer that it does not have: a proxy that remembers how it was reached from that answer.
 *
 * Made into text or JSON, a stand-in gives a token of 15 digits, which the host finds in later arguments. Where the
 * program needs a real value, it gets what a real answer of that tool would give, or else a guess at success. The host
 * tries other guesses in other passes. Nothing here is trusted, so unlike the rest of the realm it does not guard
 * against a program that replaces built-ins.
 */

import type { Derivation, Scouting, Shape, StandIn } from "../protocol.ts";
import { isObject, stringSlice } from "./intrinsics.ts";
import { readJson } from "./values_in.ts";

interface Known {
  call: number;
  derivations: Derivation[];
  /** Its value in a real answer of the same tool. */
  sample?: { value: unknown };
  shape?: Shape;
  /** Its length, if it is a list. */
  items?: number | null;
  token?: string;
  variation?: number;
}

type Method = (...values: unknown[]) => unknown;

const MARK = "§";
const MAX_TOKENS = 1_000_000;
const FAILURE_KEY = /^(is_?)?(err|errors?|error_?message|fail(ed|ures?)|skipped|conflicts?|warnings?)$/i;
const FAILURE_TEXT =
  /err|fail|denied|invalid|unable|cannot|can't|not\b|nothing|no such|already|exist|duplicate|reject|conflict/i;
const ZERO_FOR_SUCCESS = /code|status|err|fail/i;
const ID_KEY = /(^id|_id|Id|ID)$/;
const LONGEST_VERDICT = 60;
const MOST_DERIVATIONS = 20;

export const TESTS = "includes startsWith endsWith indexOf lastIndexOf search";
export const DERIVING = "at charAt concat flat join match normalize padEnd padStart replace replaceAll slice split " +
  "substr substring toFixed toLocaleString toLowerCase toPrecision toReversed toString toUpperCase trim trimEnd trimStart";
const ITERATING = "every filter find findIndex findLast findLastIndex flatMap forEach map reduce reduceRight reverse " +
  "some sort toSorted";
const isAmong = (names: string, name: string) => ` ${names} `.indexOf(` ${name} `) >= 0;

export class StandIns {
  readonly #options: Scouting;
  readonly #known = new WeakMap<object, Known>();
  readonly #byToken = new Map<string, Known>();
  #newTokens: [string, number, Derivation[]][] = [];
  #guessed = false;
  #computed = false;
  #tested = false;
  #numbers = 0;

  constructor(options: Scouting) {
    this.#options = options;
  }

  /** The value of some JSON, with stand-ins in place of their markers. */
  read(json: string, standIns: StandIn[]): unknown {
    const markers = new Map(standIns.map((standIn) => [standIn.marker, standIn]));
    const revived = (value: unknown): unknown => {
      const standIn = markers.get(value as string);
      if (standIn) return this.#define(standIn);
      if (isObject(value)) { for (const [key, item] of Object.entries(value)) Reflect.set(value, key, revived(item)); }
      return value;
    };
    return revived(readJson(json));
  }

  /** A stand-in itself, or the one behind a text that is nothing but its token or its JSON. */
  behind(value: unknown): Record<string, Method> | undefined {
    if (typeof value !== "string") return this.has(value) ? value as Record<string, Method> : undefined;
    const asText = value.length === 15 && this.#byToken.get(value);
    const asJson = value.length === 18 && this.#byToken.get(stringSlice(value, 2, -1));
    const known = asText || asJson;
    const text = known && this.#derive(known, ["apply", asText ? "String" : "JSON.stringify", []]);
    return this.has(text) ? text as Record<string, Method> : undefined;
  }

  has(value: unknown): boolean {
    return this.#known.has(value as object);
  }

  applied(name: string, standIn: unknown, values: unknown[]): unknown {
    const given = values.filter((value) => value === null || isPlain(value)).map(sendable);
    return this.#derive(this.#known.get(standIn as object)!, ["apply", name, given]);
  }

  /** For `typeof`, `switch` and `Array.isArray`: a real value that it is likely to resemble. */
  likeness = (value: unknown): unknown => {
    const known = this.#known.get(value as object);
    if (!known) return value;
    if (known.sample) return known.sample.value;
    const type = typeOf(known.shape) ?? (this.#guessed = true, known.derivations.length ? "string" : "object");
    return type === "array" ? [] : type === "string" ? "ok" : type === "number" || type === "integer" ? 1 : {};
  };

  /** For `const [a, b] = value`, where the program itself says how long a list it expects. */
  firstItems = (value: unknown, length: number): unknown => {
    const known = this.#known.get(value as object);
    return known ? this.#firstItems(known, length) : value;
  };

  /** Undefined unless one of the two is a stand-in. */
  areEqual = (one: unknown, other: unknown): boolean | undefined => {
    if (one === other || (typeof one === "number" && typeof other === "number")) return undefined;
    const [left, right] = [this.behind(one), this.behind(other)];
    if (!left && !right) return undefined;
    if (left && right) return this.#outcome(this.#guess(true));
    const [known, value] = [this.#known.get((left ?? right)!)!, left ? other : one];
    if (!isPlain(value)) return false;
    const isEqual = known.sample ? known.sample.value === value : this.#guess(meansSuccess(lastName(known), value));
    return this.#outcome(isEqual, value);
  };

  /** For `<` and its like, which have made numbers of the two. */
  ordered = (one: unknown, other: unknown, holds: boolean): boolean => {
    if (typeof one === "number" && typeof other === "number") return holds;
    return this.has(one) || this.has(other) ? this.#outcome(holds) : holds;
  };

  /** For a value that is used as a condition. */
  truth = (value: unknown): unknown => this.has(value) ? this.#outcome(true) : value;

  /** For the condition of a `throw`, which would end a contrary pass before it gets to the end of a loop. */
  throws = (value: unknown): unknown => this.#options.contrary && this.#tested ? false : value;

  /** Undefined unless it is a stand-in with a number. */
  computed = (value: unknown, operator: string, operand: unknown): unknown => {
    const known = typeof value === "object" && Number.isFinite(operand) && this.#known.get(value as object);
    if (!known || known.derivations.length >= MOST_DERIVATIONS) return undefined;
    return operator === "+" && operand === 0 ? value : this.#derive(known, ["compute", operator, [operand as number]]);
  };

  takeReport(): object {
    const tokens = this.#newTokens;
    this.#newTokens = [];
    return { tokens, guessed: this.#guessed, computed: this.#computed, tested: this.#tested };
  }

  #define({ call, derivations, sample: json, shape, items }: StandIn): unknown {
    const sample = json ? { value: readJson(json) } : undefined;
    let value = this.#make({ call, derivations: [], sample, shape, items });
    for (const derivation of derivations) {
      const known = this.#known.get(value as object);
      value = known && this.#derive(known, derivation);
    }
    return value;
  }

  /** A proxy is always truthy, so a value that is likely to be false, or to be tested for truth, is given as it is. */
  #make(known: Known): unknown {
    const { sample } = known;
    if (sample && !sample.value && sample.value !== false) return sample.value;
    if (typeof sample?.value === "boolean" || typeOf(known.shape) === "boolean") {
      const isFailure = FAILURE_KEY.test(lastName(known));
      const value = sample ? Boolean(sample.value) : this.#guess(!isFailure);
      return isFailure ? value : this.#outcome(value);
    }
    const standIn: object = new Proxy({}, {
      get: (own, key) => Object.hasOwn(own, key) ? Reflect.get(own, key) : this.#get(standIn, known, key),
      has: (_, key) => typeof key === "string" && this.#get(standIn, known, key) !== undefined,
      ownKeys: (own) => [...new Set([...this.#keys(known), ...Reflect.ownKeys(own)])],
      getOwnPropertyDescriptor: (own, key) => {
        const value = typeof key === "string" ? this.#get(standIn, known, key) : undefined;
        const found = { value, writable: true, enumerable: true, configurable: true };
        return Reflect.getOwnPropertyDescriptor(own, key) ?? (value === undefined ? undefined : found);
      },
    });
    this.#known.set(standIn, known);
    return standIn;
  }

  #get(standIn: object, known: Known, key: string | symbol): unknown {
    if (key === Symbol.toPrimitive) return (hint: string) => this.#primitive(known, hint);
    if (key === Symbol.iterator) return () => this.#items(known).values();
    if (typeof key === "symbol" || key === "then") return undefined;
    if (key === "toJSON") return () => MARK + this.#token(known);
    if (!isRecord(known) || key === "toString") {
      if (isAmong(TESTS, key)) return (...values: unknown[]) => this.#test(known, key, values);
      if (isAmong(DERIVING, key)) return (...values: unknown[]) => this.#call(known, key, values);
      if (key === "pop" || key === "shift") return () => this.#call(known, "at", [key === "pop" ? -1 : 0]);
      if (isAmong(ITERATING, key)) {
        return (...values: unknown[]) => Reflect.apply(Reflect.get([], key), this.#items(known), values);
      }
      // Any other name of a method, such as `values` or `link`, is taken for a field's. A call of it fails.
      this.#guessed ||= key !== "length" && (key in String.prototype || key in Array.prototype);
    }
    if (key in Object.prototype) return Reflect.get(Object.prototype, key, standIn);
    if (known.sample) return this.#derive(known, ["get", key, []]);
    const { properties, required } = known.shape ?? {};
    const isListed = isObject(properties) && key in properties;
    if (FAILURE_KEY.test(key) && !(isListed && required?.includes(key))) return void (this.#guessed = true);
    if (isRecord(known) && !isListed && !known.shape?.additionalProperties) return undefined;
    return this.#derive(known, ["get", key, []]);
  }

  #derive(from: Known, derivation: Derivation): unknown {
    const [kind, name] = derivation;
    const shape = kind === "get" ? from.shape?.properties?.[name] ?? from.shape?.items : undefined;
    const sample = from.sample && { value: derived(from.sample.value, derivation) };
    // Only the answer itself, or a field of it, is taken to have an item for each that the call was given.
    const items = from.derivations.length || kind !== "get" || /^\d/.test(name) ? null : from.items;
    return this.#make({ call: from.call, derivations: [...from.derivations, derivation], sample, shape, items });
  }

  #call(known: Known, name: string, values: unknown[]): unknown {
    if (!values.every(isPlain)) return this.#unknowable();
    if (name === "match" && !known.sample) {
      if (!this.#outcome(this.#guess(!FAILURE_TEXT.test(String(values[0]))), values[0])) return null;
    }
    return this.#derive(known, ["call", name, values.map(sendable)]);
  }

  #test(known: Known, name: string, values: unknown[]): unknown {
    const { sample } = known;
    const found = sample
      ? Reflect.apply(Reflect.get(Object(sample.value), name), sample.value, values)
      : this.#guess(this.behind(values[0]) !== undefined || !FAILURE_TEXT.test(`${values[0]}`));
    const isFound = this.#outcome(found !== false && found !== -1, values[0]);
    return /^(includes|startsWith|endsWith)$/.test(name) ? isFound : isFound ? Math.max(sample ? +found! : 0, 0) : -1;
  }

  #primitive(known: Known, hint: string): string | number {
    this.#computed = true;
    if (hint === "number") {
      return (Number(known.sample?.value) || 1) + (this.#options.varied ? this.#variation(known) : 0);
    }
    const isText = hint === "string" || (known.sample ? typeof known.sample.value : typeOf(known.shape)) === "string";
    // As a number, a token comes through joining with text, and is spoilt by arithmetic, which the host then sees.
    return isText ? this.#token(known) : +this.#token(known);
  }

  /** Were it the same for all, the difference of two answers would look certain. */
  #variation(known: Known): number {
    return known.variation ??= 1 + this.#numbers++ % 2;
  }

  #items(known: Known): unknown[] {
    this.#computed = true;
    const length = known.sample ? (known.sample.value as unknown[]).length : FAILURE_KEY.test(lastName(known)) ? 0 : 1;
    const count = length && (known.items ?? length + (this.#options.varied ? 1 : 0));
    return this.#firstItems(known, count);
  }

  #firstItems(known: Known, length: number): unknown[] {
    return Array.from({ length }, (_, index) => this.#derive(known, ["get", `${index}`, []]));
  }

  #keys(known: Known): string[] {
    if (known.sample) return Object.keys(known.sample.value as object);
    if (isRecord(known)) return Object.keys(known.shape!.properties!);
    this.#computed = true;
    return this.#options.varied ? ["unknown"] : [];
  }

  /** It differs between passes, so no row that holds it is shown. */
  #unknowable(): string {
    this.#computed = true;
    return this.#options.varied ? "unknown?" : "unknown";
  }

  #guess(success: boolean): boolean {
    this.#guessed = true;
    return success !== this.#options.flipped;
  }

  #outcome(likely: boolean, sought?: unknown): boolean {
    if (isPlain(sought) && FAILURE_TEXT.test(String(sought))) return likely;
    this.#tested = true;
    return likely !== this.#options.contrary;
  }

  #token(known: Known): string {
    if (known.token) return known.token;
    if (this.#byToken.size >= MAX_TOKENS) return this.#unknowable();
    known.token = `${this.#options.prefix}${`${MAX_TOKENS + this.#byToken.size}`.slice(1)}${this.#options.suffix}`;
    this.#byToken.set(known.token, known);
    this.#newTokens.push([known.token, known.call, known.derivations]);
    return known.token;
  }
}

/** What a derivation gives for a real value. An item past the end of a list is taken to be like its first. */
function derived(value: unknown, [kind, name, given]: Derivation): unknown {
  const values = given.map((one) => Array.isArray(one) ? new RegExp(one[0], one[1]) : one);
  if (kind === "call") return Reflect.apply(Reflect.get(Object(value), name), value, values);
  if (kind === "compute") {
    const [one, other] = [value, given[0]] as number[];
    return name === "+" ? one + other : name === "-" ? one - other : name === "*" ? one * other : one / other;
  }
  if (kind === "get") {
    const isPastTheEnd = Array.isArray(value) && !("index" in value) && +name >= value.length;
    return Reflect.get(Object(value), isPastTheEnd ? 0 : name);
  }
  if (name === "JSON.parse") return typeof value === "string" ? JSON.parse(value) : value;
  return (name === "JSON.stringify" ? JSON.stringify : Reflect.get(globalThis, name))(value, ...values);
}

/** Whether a field of this name is likely to have this value, if all goes well. A new id is none of the old ones. */
function meansSuccess(name: string, value: unknown): boolean {
  if (ID_KEY.test(name)) return false;
  if (typeof value === "string") return value.length > LONGEST_VERDICT || (value !== "" && !FAILURE_TEXT.test(value));
  if (typeof value !== "number") return value === true;
  return ZERO_FOR_SUCCESS.test(name) ? value === 0 || (value >= 200 && value < 300) : value > 0;
}

/** Known to be an object of named fields, which has no method of a text or a list. */
function isRecord({ sample, shape }: Known): boolean {
  if (sample) return isObject(sample.value) && !Array.isArray(sample.value);
  return typeOf(shape) === "object" && Object.keys(shape!.properties ?? {}).length > 0;
}

function typeOf(shape: Shape | undefined): string | undefined {
  const types = [shape?.type ?? []].flat().filter((type) => type !== "null");
  return types.length === 1 ? types[0] : undefined;
}

function lastName({ derivations }: Known): string {
  return derivations.at(-1)?.[1] ?? "";
}

function isPlain(value: unknown): boolean {
  return value instanceof RegExp || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);
}

function sendable(value: unknown): Derivation[2][number] {
  if (value instanceof RegExp) return [value.source.toWellFormed(), value.flags];
  return typeof value === "string" ? value.toWellFormed() : value as number | boolean;
}
