// Talks to `attnserve label`. A change is sent until it is answered, and is made only once.

import { keep, recall } from "../explorer/kept.js";

const PATIENCE_MS = 10_000;
const RETRY_MS = 1000;

// The name outlasts a reload. It is stored only meanwhile, or a duplicated tab would share it.
const tab = recall("tab") || crypto.getRandomValues(new Uint32Array(3)).join("-");
let number = 0;
addEventListener("pageshow", () => keep("tab", ""));
addEventListener("pagehide", () => {
  keep("tab", tab);
  navigator.sendBeacon(address("leave"));
});

/** No reply came, so a change may or may not have been made. */
export class Unreachable extends Error {}

function address(path, parameters) {
  const token = new URLSearchParams(location.search).get("token");
  return `${path}?${new URLSearchParams({ token, tab, ...parameters })}`;
}

/** With a body it is a POST. */
export async function call(path, parameters, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let reply, content;
  try {
    reply = await fetch(address(path, parameters), { ...sent, signal: AbortSignal.timeout(PATIENCE_MS) });
    content = await reply.text();
  } catch {
    throw new Unreachable("attnserve label has stopped, or cannot be reached. If it has stopped, the same command goes on from the saved answers.");
  }
  if (reply.status === 403) {
    const lost = body ? "What you did last may not be saved. " : "";
    throw new Error(`${lost}attnserve label was started again, so this tab can save nothing. Open the new address that it shows.`);
  }
  if (!reply.ok) throw new Error(content);
  return JSON.parse(content);
}

/** `waiting(error)` is called after each try that gets no reply. */
export async function change(path, body, waiting) {
  number = Math.max(number + 1, Date.now()); // which rises over a reload too
  for (const parameters = { number }; ; ) {
    try {
      return await call(path, parameters, body);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      waiting(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}
