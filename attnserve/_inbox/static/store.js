// The server's state, as this tab last heard it, and the one change that may be on its way.

import { notice } from "../explorer/elements.js";
import { $ } from "./parts.js";
import { call, change } from "./server.js";

const POLL_MS = 3000;
const SLOW_MS = 1000;

const listeners = [];
let changes = 0; // a poll that began before the last of them is out of date
let isPolling = true;

export let state = null;
export let pending = null; // a promise of whether the change was made

/** `listener()` is called whenever `state` or `pending` may have changed. */
export const subscribe = (listener) => listeners.push(listener);

export const showProblem = (message) => notice($("problem"), message);

function publish(next = state) {
  state = next;
  if (state) for (const listener of listeners) listener();
}

async function poll() {
  const before = changes;
  if (!isPolling || pending) return;
  const isCurrent = () => isPolling && before === changes;
  try {
    const next = await call("state");
    if (!isCurrent()) return;
    notice($("connection"), next.fault);
    publish(next);
  } catch (error) {
    if (isCurrent() && !$("problem").textContent.includes(error.message)) notice($("connection"), error.message);
  }
}

/** Resolves to whether it was made. While one is on its way, no other is sent. */
export function send(path, body = {}) {
  if (pending) return Promise.resolve(false);
  changes++;
  pending = deliver(path, body);
  publish();
  return pending;
}

async function deliver(path, body) {
  const slow = setTimeout(() => notice($("connection"), "Saving…"), SLOW_MS);
  const waiting = (error) => {
    clearTimeout(slow);
    notice($("connection"), `What you did last may not be saved yet. Trying again… ${error.message}`);
  };
  let next = null;
  try {
    next = await change(path, body, waiting);
    showProblem(null);
  } catch (error) {
    showProblem(error.message);
  }
  clearTimeout(slow);
  notice($("connection"), next?.fault);
  const found = next ?? (await call("state").catch(() => state));
  pending = null;
  publish(found);
  return Boolean(next);
}

/** Resolves to the last state. It is tried once, since the server may be gone when it replies. */
export async function finish(forAll) {
  changes++;
  isPolling = false;
  try {
    publish(await call("finish", { for_all: forAll }, {}));
    for (const id of ["connection", "problem"]) notice($(id), null);
    return state;
  } catch (error) {
    isPolling = true;
    throw error;
  }
}

export function resume() {
  isPolling = true;
  return poll();
}

export async function keepUp() {
  await poll();
  setTimeout(keepUp, POLL_MS);
}

addEventListener("beforeunload", (event) => pending && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || poll());
