/** The globals that hold no state of the run, and those that are taken away. */

import type { Bridge } from "./bridge.ts";
import {
  apply,
  bare,
  construct,
  defineProperty,
  install,
  isObject,
  NativeProxy,
  NativeTypeError,
} from "./intrinsics.ts";

const CONSOLE_METHODS = "log info warn error debug dir dirxml table assert count countReset " +
  "group groupCollapsed groupEnd time timeLog timeEnd";

export function installConsole(bridge: Bridge): void {
  const methods: Record<string, unknown> = { clear() {} };
  for (const name of CONSOLE_METHODS.split(" ")) methods[name] = (...values: unknown[]) => bridge.log(name, values);
  // Deno's own would print this runtime's stack.
  methods.trace = methods.error;
  install(globalThis, "console", methods);
}

export function installQueueMicrotask(onUncaught: (error: unknown) => void): void {
  const enqueue = queueMicrotask;
  install(globalThis, "queueMicrotask", function queueMicrotask(callback: () => void) {
    if (typeof callback !== "function") throw new NativeTypeError("A microtask's callback must be a function.");
    enqueue(() => {
      try {
        callback();
      } catch (error) {
        onUncaught(error);
      }
    });
  });
}

/** In Deno's own realm `__proto__` is a key like any other, so data that has it cannot change a prototype. */
export function disarmProtoKey(): void {
  defineProperty(Object.prototype, "__proto__", {
    get: () => undefined,
    set(value) {
      if (!isObject(this) && typeof this !== "function") return;
      defineProperty(this, "__proto__", bare({ value, writable: true, enumerable: true, configurable: true }));
    },
  });
}

/** These would wake the program at a time that the host did not choose. */
export function removeOwnEventSources(): void {
  Reflect.deleteProperty(globalThis, "WebAssembly");
  Reflect.deleteProperty(Atomics, "waitAsync");
}

/**
 * Some built-ins let a program in a context reach past its run. Deno's console hands its own objects to a proxy or to an
 * inspection method, and a finalizer may be called during a later run. They work, and the process is not used again.
 */
export function spendProcessOnReach(bridge: Bridge): void {
  const spending = (native: CallableFunction | NewableFunction) =>
    new NativeProxy(
      native,
      bare<ProxyHandler<typeof native>>({
        apply: (target, self, values) => (bridge.spend(), apply(target, self, values)),
        construct: (target, values, newTarget) => (bridge.spend(), construct(target, values, newTarget)),
      }),
    );
  install(Symbol, "for", spending(Symbol.for));
  install(Proxy, "revocable", spending(Proxy.revocable));
  install(globalThis, "Proxy", spending(Proxy));
  install(globalThis, "FinalizationRegistry", spending(FinalizationRegistry));
  install(FinalizationRegistry.prototype, "constructor", FinalizationRegistry);
}
