// Calls the answerer. Every failure but an abort becomes a Problem.

import { askForKey, key, keyDropped } from "./key.js";

const DEFAULT_WAIT_S = 5;

export class Problem extends Error {
  /** `body` is the service's problem JSON, or as much of one as is known. */
  constructor(body) {
    super(body.detail);
    Object.assign(this, body);
  }
}

export const pathOf = (...segments) => segments.filter(Boolean).map(encodeURIComponent).join("/");

/** The path of a collection's `documents`, `files` or `pages`, or of one of them. */
export const collectionPath = (collection, kind, id) => pathOf("collections", collection, kind, id);

/** Values that are null, false or empty are left out. */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const getJson = (path, signal) => call("GET", path, undefined, signal);

export async function getBlob(path) {
  return connected((await send("GET", path)).blob());
}

export async function call(method, path, body, signal) {
  const response = await send(method, path, body, signal);
  return response.status === 204 ? null : connected(response.json());
}

/** The items under `name` on every page of a list. */
export async function everyPage(path, name, query) {
  const items = [];
  let cursor;
  do {
    const page = await patiently(() => getJson(withQuery(path, { ...query, cursor })));
    items.push(...page[name]);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** Post JSON or a form, call `onEvent(name, data)` for each event of the reply, and return its `result`. */
export async function stream(path, body, onEvent, signal) {
  for await (const { name, data } of events(await send("POST", path, body, signal))) {
    if (name === "result") return data;
    if (name === "error") throw new Problem(data);
    onEvent(name, data);
  }
  throw new Problem({ detail: "The reply was cut off before its end. Try again." });
}

/** Run `request` until no rate limit or full queue turns it away. `onWait` is told each pause, in seconds. */
export async function patiently(request, onWait) {
  for (;;) {
    try {
      return await request();
    } catch (problem) {
      if (problem.status !== 429) throw problem;
      const seconds = problem.retry_after_s || DEFAULT_WAIT_S;
      onWait?.(seconds);
      await pause(seconds);
    }
  }
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

async function send(method, path, body, signal) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await connected(fetch(path, { method, headers, body, signal, cache: "no-store" }));
  if (response.ok) return response;
  if (response.status === 401) askForKey({ refused: Boolean(key) });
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
  } finally {
    // The page has been cleared, and is about to be loaded again. What the old key read goes nowhere.
    if (keyDropped.aborted) await new Promise(() => {});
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
