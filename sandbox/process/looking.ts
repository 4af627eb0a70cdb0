/** Runs a look ahead beside a program that is waiting, and reports what it saw. */

import vm from "node:vm";
import { type Boot, type Limits, type Look, type Obstacle, Report } from "../protocol.ts";
import { parse } from "../realm/intrinsics.ts";
import { createBridge } from "./bridge.ts";
import { nextTurn, watchRejections } from "./internals.ts";
import { link } from "./linker.ts";
import { lendableGlobals, needsMainRealm } from "./main_realm.ts";
import { createContext } from "./realms.ts";
import { send } from "./wire.ts";

type LookModule = typeof import("../ahead/look.ts");

/** A look builds the program's state again, and must not take the memory that the program will need. */
const MAX_HEAP_SHARE = 1 / 8;

const { memoryUsage } = Deno;

export class Looking {
  readonly #limits: Limits;
  readonly #runtimeScript: vm.Script;
  readonly #spend: () => void;

  /** `spend` asks that this process be given no other run. */
  constructor({ limits, modules }: Boot, spend: () => void) {
    this.#limits = limits;
    this.#runtimeScript = new vm.Script(link(modules, "ahead/look.ts"), { filename: "dagfuse" });
    this.#spend = spend;
  }

  /** It takes over the watch on rejected promises until it is `done`. */
  look(header: string, catalogue: string, done: () => void): void {
    const { bridge, close } = createBridge(this.#limits, this.#spend);
    function finish(sight: string): void {
      close();
      send(Report.sight, sight);
      nextTurn(done); // once what the look left in the microtask queue has run
    }
    if (memoryUsage().heapUsed > this.#limits.heapBytes * MAX_HEAP_SHARE) return finish(nothingSeen("effort"));

    watchRejections(() => {}, () => {});
    try {
      const { script, argsJson } = parse(header) as Look;
      const context = createContext();
      const { LookAhead } = this.#runtimeScript.runInContext(context) as LookModule;
      // Such a program has this process's realm already, so lending from it opens no new way out.
      const look = new LookAhead(bridge, header, catalogue, needsMainRealm(script) ? lendableGlobals() : {});
      look.start(new vm.Script(script).runInContext(context), argsJson);
      const step = () => look.step() ? nextTurn(step) : finish(look.report());
      nextTurn(step);
    } catch {
      finish(nothingSeen("unfollowed"));
    }
  }
}

function nothingSeen(obstacle: Obstacle): string {
  return `{"calls":[],"obstacle":"${obstacle}"}`;
}
