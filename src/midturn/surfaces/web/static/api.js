// Requests to the server, with the token.

export class Refusal extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const setToken = (token) => localStorage.setItem("token", token);

async function request(method, path, { headers, ...options }) {
  const authorization = `Bearer ${localStorage.getItem("token")}`;
  const response = await fetch(`api${path}`, { method, headers: { authorization, ...headers }, ...options }).catch(() => {
    throw new Refusal("offline", "The server does not answer. Is midturn serve still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const fromProxy = { code: "offline", message: `The server does not answer (HTTP ${response.status} from a proxy). Try again.` };
  const { error = fromProxy } = await response.json().catch(() => ({}));
  throw new Refusal(error.code, error.message);
}

export async function api(method, path, fields) {
  return (await request(method, path, { body: fields && JSON.stringify(fields, wellFormed) })).json();
}

const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

/** Hands each batch of a session's events to `take`, until the stream ends. EventSource cannot send a token. */
export async function stream(id, after, signal, take) {
  const headers = { "last-event-id": after };
  const response = await request("GET", `/sessions/${id}/events?snapshots=true`, { headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let read; !(read = await reader.read()).done && !signal.aborted; ) {
    const lines = read.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop();
    take(lines.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6))));
  }
}
