/**
 * A sandbox process. It reads one order, lets the program run until it can do no more, and reports one step.
 * It has no permissions: these pipes are its only way in or out.
 */

import { nextTurn } from "./process/internals.ts";
import { Looking } from "./process/looking.ts";
import { prepare } from "./process/prepare.ts";
import { type Realm, Realms } from "./process/realms.ts";
import { exit, receive, send } from "./process/wire.ts";
import { type Boot, Order, Report } from "./protocol.ts";

const boot = JSON.parse(receive().header) as Boot;
const realms = new Realms(boot);
const looking = new Looking(boot, realms.spend);
let realm: Realm;
let catalogue = "{}";

function becomeReady(): void {
  realm = realms.fresh();
  send(Report.ready);
  serve();
}

function serve(): void {
  for (;;) {
    const { kind, header, body } = receive();
    if (kind === Order.prepare) {
      const outcome = prepare(JSON.parse(header).toWellFormed());
      send("kind" in outcome ? Report.refused : Report.prepared, JSON.stringify(outcome));
    } else if (kind === Order.catalogue) {
      catalogue = header;
    } else if (kind === Order.pin) {
      realm.runtime.pinClock(header);
    } else if (kind === Order.look) {
      return looking.look(header, catalogue, () => (realm.listen(), serve()));
    } else if (kind === Order.abandon) {
      return endRun();
    } else {
      if (kind === Order.start) realm = realms.start(realm, header, body, catalogue);
      else if (kind === Order.resolve) realm.runtime.resolve(+header, body);
      else if (kind === Order.suppose) realm.runtime.suppose(header, body);
      else if (kind === Order.reject) realm.runtime.reject(header, body);
      else realm.runtime.fire(header);
      return nextTurn(report);
    }
  }
}

function report(): void {
  if (realm.runtime.finishNativeWork(() => nextTurn(report))) return;
  if (realm.runtime.report()) endRun();
  else serve();
}

function endRun(): void {
  if (realms.spent) exit();
  // What describing the outcome left in the microtask queue must run now, not during the next program.
  realm.close();
  nextTurn(becomeReady);
}

// Deno has not finished starting until this module has been evaluated.
nextTurn(becomeReady);
