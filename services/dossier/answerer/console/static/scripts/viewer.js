// The panel that opens a document at a citation or chunk, or explains why it can't.

import { collectionPath, getBlob, getJson } from "./api.js";
import { callout, problemCallout, warningCallout, working } from "./callouts.js";
import { byId, el, fill } from "./dom.js";
import { excerpt, unitIndex } from "./excerpt.js";
import { saveFile } from "./save.js";
import { documentName, dotted, place } from "./wording.js";

const dialog = byId("viewer");
const notes = byId("viewer-notes");
const body = byId("viewer-body");
const download = byId("viewer-download");
let loading = new AbortController();

byId("viewer-close").onclick = () => dialog.close();
dialog.onmousedown = ({ target }) => target === dialog && dialog.close();

export function openDocument(ref) {
  byId("viewer-title").textContent = documentName(ref);
  byId("viewer-place").textContent = dotted(ref.collection, ref.title && ref.document_id, place(ref));
  download.onclick = () => saveOriginal(ref);
  dialog.showModal();
  if (ref.collection) {
    load(ref, `?${new URLSearchParams({ version: ref.version })}`, showSpan);
  } else {
    explain(ref, callout("info", "This document was not stored", "It was sent along with the question."));
  }
}

async function load(ref, query, show) {
  const signal = reset(null, working("Opening the document"));
  try {
    const stored = await getJson(collectionPath(ref.collection, "documents", ref.document_id) + query, signal);
    show(ref, stored);
    notes.append(...stored.warnings.map(warningCallout));
    download.hidden = false;
    body.querySelector("mark")?.scrollIntoView({ block: "center" });
  } catch (problem) {
    if (!signal.aborted) explain(ref, refusal(ref, problem));
  }
}

function reset(note, ...content) {
  loading.abort();
  loading = new AbortController();
  download.hidden = true;
  fill(notes, note);
  fill(body, content);
  return loading.signal;
}

function showSpan({ start, end }, stored) {
  fill(body, excerpt(stored, unitIndex(stored.text, start), unitIndex(stored.text, end)));
}

// The old offsets mean nothing in a new version, so look for the old words.
function showCurrent(ref, stored) {
  const words = wordsOf(ref);
  const at = words ? stored.text.indexOf(words) : -1;
  const verdict =
    at < 0 ? "The cited words are no longer in it." : "The cited words are still in it, and are highlighted.";
  fill(notes, callout("caution", "This is the current version, which the answer did not see", words && verdict));
  fill(body, at < 0 ? excerpt(stored, 0, 0) : excerpt(stored, at, at + words.length));
}

function refusal(ref, problem) {
  if (problem.status === 410) {
    return callout(
      "caution",
      "This document has been replaced",
      "The search read an earlier version, which is not kept. Ask again for an answer from the current one.",
      el("button.button", { type: "button", onclick: () => load(ref, "", showCurrent) }, "Open the current version"),
    );
  }
  if (problem.status === 404) return callout("caution", "This document has been deleted", problem.message);
  return problemCallout("The document can't be opened", problem);
}

function explain(ref, note) {
  const words = wordsOf(ref);
  reset(note, words && [el("h3.eyebrow", "As it read at the time"), el("blockquote", { dir: "auto" }, words)]);
}

const wordsOf = (ref) => ref.quote ?? ref.text;

async function saveOriginal({ collection, document_id }) {
  try {
    saveFile(await getBlob(collectionPath(collection, "files", document_id)), document_id.split("/").at(-1));
  } catch (problem) {
    download.hidden = true;
    notes.append(callout("info", "No original file", problem.message));
  }
}
