// Talks to the server. Paths are relative, so the page also works behind a proxy's prefix.

import { keep, recall } from "./kept.js";

// Longer than a server's usual deadline, after which it would have answered with an error.
const PATIENCE_MS = 40_000;
const LONGEST_ARGUMENT = 2000;
const LONGEST_PARSED_HERE = 10_000; // characters of the text that a reply explains

let key = recall("key");

export class ApiError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

export function useKey(value) {
  keep("key", (key = value.trim()));
}

export const hasKey = () => Boolean(key);

export async function call(path, body, signal = new AbortController().signal, patience = PATIENCE_MS) {
  if (!/^[ -~]*$/.test(key)) throw new ApiError("An API key has only ASCII.", "unauthorized");
  let response;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]),
    });
  } catch (error) {
    const fault = error.name === "TimeoutError" ? "does not answer" : "cannot be reached";
    throw new ApiError(`The server ${fault}. Waiting for it to come back…`, "unreachable");
  }
  const reply = await parsed(response, body?.text?.length > LONGEST_PARSED_HERE).catch(() => null);
  if (response.ok && reply) return reply;
  throw new ApiError(reply?.error ?? `The server answered with status ${response.status}.`, reply?.code ?? "unreachable");
}

async function parsed(response, isLong) {
  if (!isLong || !response.ok) return response.json();
  const bytes = await response.arrayBuffer();
  const worker = new Worker(new URL("parse-worker.js", import.meta.url));
  const tokens = [];
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (Array.isArray(data) ? tokens.push(...data) : resolve({ ...data, tokens }));
    worker.onerror = reject;
    worker.postMessage(bytes, [bytes]);
  }).finally(() => worker.terminate());
}

export function curlCommand(body) {
  const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const json = JSON.stringify(body);
  const parts = [
    `curl ${quote(new URL("classify", location.href).href)}`,
    ...(key ? ['-H "Authorization: Bearer $ATTNSERVE_API_KEY"'] : []),
    // A shell limits the length of an argument.
    json.length > LONGEST_ARGUMENT ? `-d @- <<'END'\n${json}\nEND` : `-d ${quote(json)}`,
  ];
  return parts.join(" \\\n  ");
}
