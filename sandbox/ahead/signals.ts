/** What is thrown to get out of code that cannot be run ahead, and the end of a look. */

import type { Obstacle } from "../protocol.ts";

/** The statement needs a value that is not known. */
export const UNSURE = Symbol("unsure");
/** A skipped statement might have left its block by `return`, `break` or `continue`. */
export const JUMPED = Symbol("jumped");
/** A skipped statement might have thrown. */
export const THROWN = Symbol("thrown");
export const STOPPED = Symbol("stopped");

const STEPS_PER_READING = 8;

let obstacle: Obstacle | undefined;
let steps = 0;
let isLate = () => false;

export function isSignal(thrown: unknown): boolean {
  return thrown === UNSURE || thrown === JUMPED || thrown === THROWN || thrown === STOPPED;
}

export function stop(reason: Obstacle): never {
  obstacle ??= reason;
  throw STOPPED;
}

export function stoppedAt(): Obstacle | undefined {
  return obstacle;
}

export function limitTime(test: () => boolean): void {
  isLate = test;
}

/** Each function and each turn of a loop begins with this, so nothing runs on for long after a stop. */
export function spend(): void {
  if (obstacle || (++steps % STEPS_PER_READING === 0 && isLate())) stop("effort");
}
