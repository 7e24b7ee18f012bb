// Talks to the server. Paths are relative, so the page also works behind a proxy's prefix.

let key = "";

export class ApiError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

export function useKey(value) {
  key = value.trim();
}

export async function call(path, body, signal) {
  if (!/^[ -~]*$/.test(key)) throw new ApiError("An API key has only ASCII.", "unauthorized");
  let response;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      signal,
    });
  } catch {
    throw new ApiError("The server cannot be reached. Is it still running?", "unreachable");
  }
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw new ApiError(reply?.error ?? `The server answered with status ${response.status}.`, reply?.code);
}

export function curlCommand(body) {
  const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  const parts = [
    `curl ${quote(new URL("classify", location.href).href)}`,
    ...(key ? ['-H "Authorization: Bearer $ATTNSERVE_API_KEY"'] : []),
    `-d ${quote(JSON.stringify(body))}`,
  ];
  return parts.join(" \\\n  ");
}
