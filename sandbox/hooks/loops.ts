/** The loops that are going round, and the window of reads that slides ahead of a `for…of`. */

import { append, apply, getOwnPropertyDescriptor, list } from "../realm/intrinsics.ts";
import type { Guards } from "./guards.ts";
import type { EarlyRead, PlannedNode } from "./plan.ts";
import type { Sites } from "./sites.ts";

const WINDOW = 8;
const SIZES = [Set, Map].map((kind) => getOwnPropertyDescriptor(kind.prototype, "size")!.get!);

export interface Round {
  node: number;
  size: number | null;
  turns: number;
  /** The array and the reads of a loop that has a window. */
  items: unknown[] | undefined;
  reads: EarlyRead[] | undefined;
  /** Counts reads, iteration by iteration: the first that has not been sent. */
  sent: number;
}

export class Loops {
  /** Loop statements, outermost first. */
  readonly running = list<Round>();
  readonly #rounds = list<Round>();
  readonly #nodes: PlannedNode[];
  readonly #guards: Guards;
  readonly #sites: Sites;

  constructor(nodes: PlannedNode[], guards: Guards, sites: Sites) {
    this.#nodes = nodes;
    this.#guards = guards;
    this.#sites = sites;
  }

  enter(node: number, collection: unknown, reads: EarlyRead[] | undefined): void {
    const items = this.#guards.isPlainArray(collection) ? collection : undefined;
    const round = { node, size: items ? items.length : sizeOf(collection), turns: 0, items, reads, sent: 0 };
    this.#rounds[node] = round;
    if (!this.#nodes[node].callback) append(this.running, round);
  }

  turn(node: number): void {
    const round = this.#rounds[node];
    const { items, reads } = round;
    const turn = round.turns++;
    if (!items || !reads) return;
    const next = turn * reads.length; // the program is about to make this one itself
    if (round.sent <= next) round.sent = next + 1;
    for (; round.sent < next + WINDOW && round.sent < items.length * reads.length; round.sent++) {
      const read = round.sent % reads.length;
      const item = (round.sent - read) / reads.length;
      this.#sites.sendEarly(reads[read], () => this.#guards.get(items, item));
    }
  }

  /** Gives the number of iterations, or undefined for a loop that never began. */
  leave(node: number): number | undefined {
    const round = this.#rounds[node];
    if (round === undefined) return undefined;
    if (this.#nodes[node].callback) return round.size ?? undefined;
    if (this.running[this.running.length - 1] === round) this.running.length--;
    return round.turns;
  }

  /** How often the body of this loop is expected to run, the loops around it included. */
  expectedTurns(node: number): number | null {
    let product = 1;
    for (let loop: number | null = node; loop !== null; loop = this.#nodes[loop].loop) {
      const size = this.#rounds[loop]?.size ?? null;
      if (size === null) return null;
      product *= size;
    }
    return product;
  }
}

function sizeOf(collection: unknown): number | null {
  if (typeof collection !== "object") return null;
  for (let i = 0; i < SIZES.length; i++) {
    try {
      return apply(SIZES[i], collection, []);
    } catch {
      // It is not of this kind.
    }
  }
  return null;
}
