// What every view needs to know: what this service and key allow, and the collections.

import { getJson, patiently } from "./api.js";

export const known = { capabilities: null, collections: [], problem: null };

const listeners = new Set();
let latest;

export const mayWrite = () => known.capabilities?.role === "write";
export const isLocalOnly = (name) => known.capabilities.local_only.includes(name);
export const collectionNames = () => known.collections.map(({ name }) => name);

/** `listener` is called after each refresh, until `signal` aborts. */
export function onRefresh(listener, signal) {
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

/** Call it after each write. A failure becomes `known.problem`. */
export async function refresh() {
  const own = (latest = Symbol());
  const get = (path) => patiently(() => getJson(path));
  const found = await Promise.all([get("capabilities"), get("collections")]).then(
    ([capabilities, { collections }]) => ({ capabilities, collections, problem: null }),
    (problem) => ({ problem }),
  );
  if (own !== latest) return;
  Object.assign(known, found);
  for (const listener of [...listeners]) listener();
}
