// Tells the reader of a past answer that a document which it rests on is no longer the same.

import { attempt, callout } from "../kit/callouts.js";
import { el, fill } from "../kit/dom.js";
import { call, patiently } from "../service/api.js";

const MOST_DOCUMENTS = 200;

/** It fills itself once the documents have been looked up. */
export function stalenessNotice({ citations, retrieval }) {
  const slot = el("div.stack");
  const refs = (citations.length ? citations : retrieval.results).filter((ref) => ref.collection);
  attempt(slot, "It is not known whether the sources have changed since", async () => {
    const names = new Set((await outdated(refs)).map((ref) => ref.document_id));
    const text = `${[...names].join(", ")}: replaced or edited after this answer was written. Ask again before you rely on it.`;
    fill(slot, names.size && callout("caution", "This answer may be out of date", text));
  });
  return slot;
}

async function outdated(refs) {
  if (!refs.length) return [];
  const distinct = (name) => [...new Set(refs.map((ref) => ref[name]))];
  const scope = { collections: distinct("collection"), document_ids: distinct("document_id") };
  const { documents } = await patiently(() => call("POST", "scope", { ...scope, text: false, limit: MOST_DOCUMENTS }));
  const isCurrent = (ref) =>
    documents.some(
      (each) => each.collection === ref.collection && each.id === ref.document_id && each.version === ref.version,
    );
  return refs.filter((ref) => !isCurrent(ref));
}
