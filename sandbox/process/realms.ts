/**
 * Where a program runs. Most get a fresh context, which has only the language's own built-ins. One that names a web
 * global gets this process's main realm, where those live, and the process is not used again.
 */

import vm from "node:vm";
import type { Boot, Limits, Start } from "../protocol.ts";
import type { Runtime } from "../realm/runtime.ts";
import { SCRIPT_NAME } from "../realm/stacks.ts";
import { createBridge } from "./bridge.ts";
import { watchRejections } from "./internals.ts";
import { link } from "./linker.ts";
import { clearMainRealm, needsMainRealm, randomStream } from "./main_realm.ts";

type RuntimeModule = typeof import("../realm/runtime.ts");

export interface Realm {
  runtime: Runtime;
  evaluate(script: vm.Script): unknown;
  /** Has its runtime told of the promises that are rejected from now on. */
  listen(): void;
  close(): void;
}

/** Dead contexts wait for a full collection, and V8 keeps what a greedy run made it take. */
const MAX_RESIDENT_BYTES = 192 << 20;

export function createContext(): vm.Context {
  return vm.createContext(vm.constants.DONT_CONTEXTIFY, { codeGeneration: { strings: false, wasm: false } });
}

export class Realms {
  readonly #limits: Limits;
  readonly #runtimeScript: vm.Script;
  #reachedMainRealm = false;

  constructor({ limits, modules }: Boot) {
    this.#limits = limits;
    this.#runtimeScript = new vm.Script(link(modules, "realm/runtime.ts"), { filename: "dagfuse" });
  }

  /** Whether this process must not be given another run. */
  get spent(): boolean {
    return this.#reachedMainRealm || Deno.memoryUsage().rss > MAX_RESIDENT_BYTES;
  }

  spend = (): void => void (this.#reachedMainRealm = true);

  fresh(): Realm {
    const context = createContext();
    const realm = this.#install((script) => script.runInContext(context));
    realm.runtime.becomeContext();
    return realm;
  }

  /** Starts a program, in `context` if that will do, and gives the realm that it is in. */
  start(context: Realm, header: string, argsJson: string, catalogue: string): Realm {
    const { script, randomKey } = JSON.parse(header) as Start;
    const compiled = new vm.Script(script, { filename: SCRIPT_NAME });
    const realm = needsMainRealm(script) ? this.#main(randomKey) : context;
    realm.runtime.start(realm.evaluate(compiled), header, argsJson, catalogue);
    return realm;
  }

  #main(randomKey: string): Realm {
    this.spend();
    const fillRandom = randomStream(randomKey);
    clearMainRealm();
    const realm = this.#install((script) => script.runInThisContext());
    realm.runtime.becomeMainRealm(fillRandom);
    return realm;
  }

  #install(evaluate: Realm["evaluate"]): Realm {
    const { bridge, close } = createBridge(this.#limits, this.spend);
    const { Runtime } = evaluate(this.#runtimeScript) as RuntimeModule;
    const runtime = new Runtime(bridge);
    const listen = () =>
      watchRejections((promise, reason) => runtime.unhandled(promise, reason), (promise) => runtime.handled(promise));
    listen();
    return { runtime, evaluate, listen, close };
  }
}
