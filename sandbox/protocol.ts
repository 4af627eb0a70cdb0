/** What the host and this process say to each other. server/dagfuse/deno/wire.py is the other end. */

/** From the host. */
export const Order = {
  boot: 1,
  prepare: 2,
  catalogue: 3,
  start: 4,
  open: 5,
  resolve: 6,
  reject: 7,
  fire: 8,
  abandon: 9,
} as const;

/** To the host. */
export const Report = { ready: 1, prepared: 2, step: 3, log: 4, refused: 5 } as const;

export interface Limits {
  toolCalls: number;
  logChars: number;
  /** Of a result, or of all the arguments of one turn. */
  valueBytes: number;
}

export interface Boot {
  limits: Limits;
  /** The source of the code that runs in each realm, by path. */
  modules: Record<string, string>;
}

export type Reading = [value: number, count: number];

export interface Start {
  script: string;
  hooks: unknown;
  randomState: [number, number, number, number];
  randomKey: string;
  clock: Reading[];
  openLayers: number[];
}

export interface Rejection {
  id: number;
  message: string;
  tool: string | null;
  kind: string;
}

export interface Firing {
  id: number;
  earlyMs: number;
}

export interface Refusal {
  kind: "syntax" | "limit";
  message: string;
  line?: number;
  column?: number;
}

export interface Prepared {
  javascript: string;
  sourceMap?: string;
}

export type Position = [line: number, column: number];

export interface Failure {
  name: string;
  message: string;
  frames: Position[];
  callId?: number;
  outOfMemory?: boolean;
}
