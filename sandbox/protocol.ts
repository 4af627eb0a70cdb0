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
  suppose: 10,
  pin: 11,
  look: 12,
} as const;

/** To the host. */
export const Report = { ready: 1, prepared: 2, step: 3, log: 4, refused: 5, sight: 6 } as const;

export interface Limits {
  toolCalls: number;
  logChars: number;
  /** Of a result, or of all the arguments of one turn. */
  valueBytes: number;
  heapBytes: number;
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
  scouting: Scouting | null;
  standIns: StandIn[];
}

/** Makes a run a scout's. */
export interface Scouting {
  /** The digits that its tokens start and end with. */
  prefix: string;
  suffix: string;
  /** Where nothing is known of an answer, a test of it comes out as for a failure. */
  flipped: boolean;
  /** Numbers are one or two more, and lists one longer, than is guessed otherwise. */
  varied: boolean;
  /** Milliseconds that each new reading of the clock gains on the one before. */
  drift: number;
  /** Each test of a stand-in comes out the other way, but for one that looks for a failure. */
  contrary: boolean;
}

/** A property, or a method, function or operator with its arguments. Among those, a pair is a regular expression. */
export type Derivation = [
  kind: "get" | "call" | "apply" | "compute",
  name: string,
  (string | number | boolean | null | [string, string])[],
];

/** What a marker in some JSON stands for. */
export interface StandIn {
  marker: string;
  call: number;
  derivations: Derivation[];
  sample?: string;
  shape?: Shape;
  /** The length of the one list that the call was given. */
  items?: number | null;
}

/** As much of a JSON Schema as a stand-in goes by. */
export interface Shape {
  type?: string | string[];
  properties?: Record<string, Shape>;
  required?: string[];
  additionalProperties?: unknown;
  items?: Shape;
}

/** Asks which calls a waiting program will make next. */
export interface Look {
  /** The program, as server/dagfuse/compiler/ahead/ has rewritten it. */
  script: string;
  hookName: string;
  argsJson: string;
  randomState: Start["randomState"];
  clock: Reading[];
  /** The run so far. */
  events: (
    | [kind: "resolve", id: number, json: string]
    | [kind: "reject", id: number, message: string, propertiesJson: string]
    | [kind: "fire", id: number]
  )[];
  unanswered: number[];
  /** Of reads that were sent early. */
  answers: [path: string[], argsJson: string, json: string][];
  budgetMs: number;
}

/** What a look could not see past. */
export type Obstacle = "answer" | "throw" | "timer" | "clock" | "unused" | "repeat" | "effort" | "unfollowed";

export interface Sight {
  /** One without arguments may not be early: an answer decides whether it is made or with what, or it is a repeat. */
  calls: { path: readonly string[]; argsJson: string | null }[];
  obstacle: Obstacle | null;
}

export interface Rejection {
  id: number;
  message: string;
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
