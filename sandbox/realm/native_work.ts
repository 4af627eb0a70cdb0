/**
 * `crypto.subtle` works on other threads, and finishes in any order. The program is given its answers one at a time, in
 * the order that it asked, before the turn ends: so the host need not know of them, and a replay comes out the same.
 */

import { append, apply, getPrototypeOf, install, list, NativePromise } from "./intrinsics.ts";

export class NativeWork {
  /** Each gives the function that settles the program's promise. */
  #queue = list<Promise<() => void>>();
  #finished = 0;

  watchSubtleCrypto(): void {
    const prototype = getPrototypeOf(crypto.subtle);
    const inOrder = (work: Promise<unknown>) => this.#inOrder(work);
    for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (name === "constructor" || typeof method !== "function") continue;
      install(prototype, name, function (this: SubtleCrypto, ...values: unknown[]) {
        return inOrder(apply(method, this, values));
      });
    }
  }

  /** False if there is none. Otherwise `next` is called when the oldest piece has settled. */
  finishOne(next: () => void): boolean {
    if (this.#finished === this.#queue.length) return false;
    const work = this.#queue[this.#finished];
    delete this.#queue[this.#finished++];
    (async () => {
      (await work)();
      next();
    })();
    return true;
  }

  #inOrder(work: Promise<unknown>): Promise<unknown> {
    return new NativePromise((resolve, reject) => {
      const outcome = async () => {
        try {
          const value = await work;
          return () => resolve(value);
        } catch (error) {
          return () => reject(error);
        }
      };
      append(this.#queue, outcome());
    });
  }
}
