// Decides what stands below the question form: the welcome, a live question or a past trace.

import { pushAddress, replaceAddress, traceAddress } from "../addresses.js";
import { ERASED } from "../documents/deletion.js";
import { attempt, working } from "../kit/callouts.js";
import { byId, el, fill } from "../kit/dom.js";
import { getJson, pathOf, patiently, stream } from "../service/api.js";
import { options, setAsking, setUpForm } from "./form.js";
import { loadRecent } from "./recent.js";
import { Run } from "./run.js";

let current = new AbortController();
let shownTrace = null;
let asking = null;

setUpForm({ onAsk: ask, onStop: stop });
addEventListener(ERASED, () => {
  loadRecent();
  if (shownTrace) openTrace(shownTrace);
});

/** A look at another view leaves the question as it is, answered or not. */
export function showQuestion(traceId) {
  if (traceId !== shownTrace) openTrace(traceId);
}

function openTrace(traceId) {
  const slot = traceId && el("div");
  const signal = takeOver(slot);
  remember(traceId);
  if (!traceId) return;
  attempt(slot, "This trace can't be opened", async () => {
    fill(slot, working("Opening the trace"));
    const run = Run.fromTrace(await getTrace(traceId, signal), followUp);
    fill(slot, run.element);
    run.focus();
  });
}

/** Abandon whatever fills the page, which also cancels its request on the server. */
function takeOver(content) {
  stop();
  current = new AbortController();
  byId("welcome").hidden = Boolean(content);
  fill(byId("run"), content);
  return current.signal;
}

function stop() {
  current.abort();
  asking = null;
  setAsking(false);
}

function remember(traceId) {
  shownTrace = traceId;
  byId("views").querySelector("[data-view=ask]").href = traceId ? traceAddress(traceId) : "#/";
}

const getTrace = (id, signal) => patiently(() => getJson(pathOf("traces", id), signal));

/** It keeps the documents and the date of the question that it follows. */
function followUp(request) {
  const chosen = options();
  ask({ ...chosen, ...request, instructions: request.instructions ?? chosen.instructions });
  scrollTo(0, 0);
}

async function ask(request) {
  if (asking === JSON.stringify(request)) return;
  const run = new Run(request, followUp);
  if (shownTrace) pushAddress("#/");
  const signal = takeOver(run.element);
  remember(null);
  asking = JSON.stringify(request);
  setAsking(true);
  if (request.history) run.focus();
  let traceId;
  try {
    const answer = await stream("answer", { ...request, stream: true }, run.onEvent, signal);
    run.showAnswer(answer);
    traceId = answer.retrieval.trace_id;
  } catch (problem) {
    if (signal.aborted) return run.showStopped();
    run.showProblem(problem, () => ask({ ...request, deadline_s: options().deadline_s }));
    traceId = problem.trace_id ?? problem.retrieval?.trace_id;
  }
  asking = null;
  setAsking(false);
  if (!traceId) return;
  remember(traceId);
  if (!byId("questions").hidden) replaceAddress(traceAddress(traceId));
  loadRecent();
  // The answer stands without its record, so a failure here is not worth an error on the page.
  const trace = await getTrace(traceId, signal).catch(() => null);
  if (trace) run.showRecord(trace);
}
