/** What the compiler (server/dagfuse/compiler/emit/instrument.py) and the runtime give the hooks. */

export interface PlannedNode {
  kind: "call" | "operation" | "loop" | "decision" | "fork" | "join";
  layer: number | null;
  /** The innermost loop around it. */
  loop: number | null;
  /** A call's path as typed, or null if it is computed. */
  path?: string[] | null;
  /** For a call inside a function, the place that runs the function. */
  via?: number;
  /** The loop is `map` or its kin. */
  callback?: boolean;
  /** On the last operation of an optional chain, all those that the chain may skip. */
  chain?: number[];
  endsChain?: boolean;
  /** The operations before it in its optional chain, which have no hook at their end. */
  follows?: number[];
}

export interface HookPlan {
  /** The variable by which the script knows the hooks. */
  name: string;
  nodes: PlannedNode[];
  /** For each tool call in the text, its nodes: a helper's call has one for each place that runs the helper. */
  sites: number[][];
  throughs: number;
  /** By hook, the expression that it wraps, as V8 would print it. */
  labels: Record<string, string>;
}

export interface Support {
  /** Blocks until the layer is open. */
  gate(layer: number): void;
  now(): number;
  /** A bounded likeness, made without running any of the program's code. */
  preview(value: unknown): unknown;
  isProxy(value: unknown): boolean;
}
