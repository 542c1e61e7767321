// Calls the answerer. Every failure but an abort becomes a Problem.

import { askForKey, storedKey } from "./key.js";

export class Problem extends Error {
  /** `body` is the service's problem JSON, or as much of one as is known. */
  constructor(body) {
    super(body.detail);
    Object.assign(this, body);
  }
}

/** The path of a collection's `documents` or `files`, or of one of them. */
export function collectionPath(collection, kind, id) {
  return ["collections", collection, kind, id].filter(Boolean).map(encodeURIComponent).join("/");
}

export async function getJson(path, signal) {
  return connected((await send(path, { signal })).json());
}

export async function getBlob(path) {
  return connected((await send(path)).blob());
}

/** Post JSON or a form, call `onEvent(name, data)` for each event of the reply, and return its `result`. */
export async function stream(path, body, onEvent, signal) {
  const payload =
    body instanceof FormData
      ? { body }
      : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await send(path, { method: "POST", signal, ...payload });
  for await (const { name, data } of events(response)) {
    if (name === "result") return data;
    if (name === "error") throw new Problem(data);
    onEvent(name, data);
  }
  throw new Problem({ detail: "The reply was cut off before its end. Try again." });
}

async function send(path, { headers = {}, ...options } = {}) {
  const key = storedKey();
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await connected(fetch(path, { headers, cache: "no-store", ...options }));
  if (response.ok) return response;
  // The refusal of a key that has since been changed says nothing about the new one.
  if (response.status === 401 && key === storedKey()) askForKey({ refused: Boolean(key) });
  // A proxy in front of the service sends errors of its own, which are not JSON.
  const fallback = { status: response.status, detail: `The service replied with HTTP status ${response.status}.` };
  throw new Problem({ ...fallback, ...(await response.json().catch(() => ({}))) });
}

async function connected(promise) {
  try {
    return await promise;
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Problem({ detail: "The service can't be reached. Check your connection, and that it is running." });
  }
}

// EventSource can neither POST nor send a key.
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { done, value } = await connected(reader.read());
    if (done) return;
    const blocks = (pending + value).split(/\r?\n\r?\n/);
    pending = blocks.pop();
    for (const block of blocks) {
      const lines = block.split(/\r?\n/);
      const field = (name) => lines.filter((line) => line.startsWith(name)).map((line) => line.slice(name.length));
      const data = field("data:").join("\n");
      if (data) yield { name: field("event:")[0]?.trim(), data: JSON.parse(data) };
    }
  }
}
