/** Stack traces that hold the program's own frames and no others. */

import type { Position } from "../protocol.ts";
import { append, bare, defineProperty, list, regExpExec, uncurry } from "./intrinsics.ts";

export const SCRIPT_NAME = "program.js";

const MAX_FRAMES = 16;
const FRAME = /^ {4}at (?:.* \(|async )?program\.js:(\d{1,9}):(\d{1,9})\)?$/gm;
const describeError = uncurry(Error.prototype.toString);

interface CallSite {
  getFileName(): string | undefined;
  toString(): string;
}

/** Call sites belong to the process's own realm, so the program may not put a formatter of its own in this place. */
export function installStackFormat(): void {
  Error.stackTraceLimit = 2 * MAX_FRAMES;
  defineProperty(Error, "prepareStackTrace", { get: () => formatStack, set() {}, configurable: false });
}

function formatStack(error: Error, sites: CallSite[]): string {
  let text = describeError(error);
  for (let i = 0; i < sites.length; i++) {
    if (sites[i].getFileName() === SCRIPT_NAME) text += `\n    at ${sites[i].toString()}`;
  }
  return text;
}

/** Innermost first. */
export function framesOf(stack: unknown): Position[] {
  const frames = list<Position>();
  if (typeof stack !== "string") return frames;
  FRAME.lastIndex = 0;
  for (let found; frames.length < MAX_FRAMES && (found = regExpExec(FRAME, stack));) {
    append(frames, bare<Position>([+found[1], +found[2]]));
  }
  return frames;
}
