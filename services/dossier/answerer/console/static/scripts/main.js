// Wires the parts together, and decides what the page shows: the welcome, a live question or a past trace.

import { getJson, stream } from "./api.js";
import { setAsking, setUpAsk } from "./ask.js";
import { callout, problemCallout, working } from "./callouts.js";
import { loadCollections } from "./collections.js";
import { byId, el, fill } from "./dom.js";
import { askForKey, setUpKey } from "./key.js";
import { linkedTrace, loadRecent, markOpenTrace, traceLink } from "./recent.js";
import { Run } from "./run.js";
import { setUpUploads } from "./uploads.js";

let current = new AbortController();

/** Abandon whatever fills the page, which also cancels its request on the server. */
function takeOver(content) {
  current.abort();
  current = new AbortController();
  byId("welcome").hidden = Boolean(content);
  fill(byId("run"), content);
  setAsking(false);
  markOpenTrace();
  return current.signal;
}

const getTrace = (id, signal) => getJson(`traces/${encodeURIComponent(id)}`, signal);

async function ask(request) {
  const run = new Run(request);
  if (linkedTrace()) history.pushState(null, "", "#/");
  const signal = takeOver(run.element);
  setAsking(true);
  let traceId;
  try {
    const answer = await stream(
      "answer",
      { ...request, stream: true },
      (name, data) => run.onEvent(name, data),
      signal,
    );
    run.showAnswer(answer);
    traceId = answer.retrieval.trace_id;
  } catch (problem) {
    if (signal.aborted) return run.showStopped();
    run.showProblem(problem, () => ask(request));
    traceId = problem.trace_id ?? problem.retrieval?.trace_id;
  }
  setAsking(false);
  if (!traceId) return;
  history.replaceState(null, "", traceLink(traceId));
  loadRecent();
  // The answer stands without its record, so a failure here is not worth an error on the page.
  const trace = await getTrace(traceId, signal).catch(() => null);
  if (trace) run.showRecord(trace);
}

async function route() {
  const id = linkedTrace();
  const signal = takeOver(id && working("Opening the trace"));
  if (!id) return;
  try {
    const trace = await getTrace(id, signal);
    if (signal.aborted) return;
    const run = Run.fromTrace(trace);
    fill(byId("run"), run.element);
    run.focus();
  } catch (problem) {
    if (signal.aborted) return;
    fill(byId("run"), problem.status !== 401 && problemCallout("This trace can't be opened", problem));
  }
}

async function refreshCollections(also) {
  const button = (label, action) => el("button.button", { type: "button", onclick: () => action() }, label);
  try {
    await loadCollections(also);
    fill(byId("service-problem"));
  } catch (problem) {
    fill(
      byId("service-problem"),
      problem.status === 401
        ? callout("info", "A key is needed", "Ask whoever runs this service for one.", button("Enter a key", askForKey))
        : problemCallout("The collections can't be listed", problem, button("Try again", load)),
    );
  }
}

function load() {
  refreshCollections();
  loadRecent();
  route();
}

function stop() {
  current.abort();
  setAsking(false);
}

setUpKey(load);
setUpAsk({ onAsk: ask, onStop: stop });
setUpUploads(refreshCollections);
addEventListener("hashchange", route);
load();
