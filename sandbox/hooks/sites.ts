/** Says which node of the plan a tool call is, and sends reads ahead. */

import { list } from "../realm/intrinsics.ts";
import type { EarlyRead, HookPlan, Support } from "./plan.ts";

export class Sites {
  readonly #plan: HookPlan;
  readonly #support: Support;
  readonly #called = list<boolean>();
  /** By place that runs a helper, the turn in which it last did. */
  readonly #invoked = list<number>();
  #turn = 1;
  #announced: number | undefined;

  constructor(plan: HookPlan, support: Support) {
    this.#plan = plan;
    this.#support = support;
  }

  nextTurn(): void {
    this.#turn++;
    this.#announced = undefined;
  }

  invoke(via: number): void {
    this.#invoked[via] = this.#turn;
  }

  /** The script does this just before the call. */
  announce(site: number): void {
    this.#announced = site;
  }

  /** The node of the call that is being made, or null if the plan does not know it. */
  claim(path: readonly string[]): number | null {
    const site = this.#announced;
    this.#announced = undefined;
    if (site === undefined) return null;
    const node = this.#nodeAt(site);
    const planned = this.#plan.nodes[node].path;
    if (planned && !samePath(planned, path)) return null;
    this.#called[node] = true;
    return node;
  }

  sendEarly(read: EarlyRead, item: () => unknown): void {
    let values: unknown[];
    try {
      values = read.recipe(item());
    } catch {
      return; // a guard had doubts, or a variable does not exist yet
    }
    this.#support.prefetch(this.#plan.nodes[read.node].path!, values, read.node);
  }

  /** Of a helper's nodes: those of the places that ran it last, and of these the first that has made no call yet. */
  #nodeAt(site: number): number {
    const candidates = this.#plan.sites[site];
    let best = candidates[0];
    for (let i = 1; i < candidates.length; i++) {
      const lead = this.#lastInvoked(candidates[i]) - this.#lastInvoked(best);
      if (lead > 0 || (lead === 0 && this.#called[best])) best = candidates[i];
    }
    return best;
  }

  #lastInvoked(node: number): number {
    return this.#invoked[this.#plan.nodes[node].via ?? -1] ?? 0;
  }
}

function samePath(first: readonly string[], second: readonly string[]): boolean {
  for (let i = 0; i < first.length; i++) if (first[i] !== second[i]) return false;
  return first.length === second.length;
}
