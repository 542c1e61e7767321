// The search, turn by turn: each call, the chunks that it found, and which of them were pruned or selected.

import { documentButton } from "../documents/sources.js";
import { folded } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { count, dotted, place, seconds } from "../kit/wording.js";
import { budgetPlot } from "./budget.js";
import { POLICIES, TOOLS } from "./wording.js";

const CHUNKS_SHOWN = 3;
const LONG_PATTERN = 80;

export class SearchCard {
  #policy = el("span");
  #summary = el("p.muted");
  #plot = el("div");
  #body = el("div");
  #rollouts = new Map();
  #budgets = [];
  #results = [];
  element = el(
    "section.card.search",
    el("header", el("h2", "Search"), this.#policy),
    this.#summary,
    this.#plot,
    this.#body,
  );

  addAction(action) {
    this.#rollout(action.rollout).addAction(action);
  }

  addObservation(observation) {
    this.#rollout(observation.rollout).addObservation(observation);
    if (!observation.budget) return;
    this.#budgets.push({ rollout: observation.rollout, turn: observation.turn, ...observation.budget });
    fill(this.#plot, budgetPlot(this.#budgets));
  }

  /** Show a trace's turns, unless they were seen live. */
  replay(turns) {
    if (this.#rollouts.size) return;
    for (const { action, observation } of turns) {
      this.addAction(action);
      if (observation) this.addObservation(observation);
    }
    this.#markResults();
  }

  finish(retrieval) {
    this.element.classList.add("finished");
    if (!retrieval) {
      this.element.hidden = !this.#rollouts.size;
      return;
    }
    const { policy, usage, results } = retrieval;
    fill(this.#policy, el("span.tag.info", `Policy: ${POLICIES[policy] ?? policy}`));
    this.#summary.textContent =
      retrieval.cached || retrieval.cached_from
        ? "From the cache. These are the turns of the earlier, identical search."
        : dotted(
            count(usage.turns, "turn"),
            count(usage.tool_calls, "call"),
            seconds(usage.seconds),
            !usage.peak_context_tokens && "no token budget",
          );
    this.#results = results;
    this.#markResults();
  }

  // A conclusion that fell back on a ranking names no chunks, so the results have the last word.
  #markResults() {
    const selected = this.#results.filter((result) => result.selected).map((result) => result.chunk_id);
    for (const rollout of this.#rollouts.values()) rollout.mark(selected, "selected");
  }

  #rollout(index) {
    if (!this.#rollouts.has(index)) {
      const rollout = new Rollout();
      this.#rollouts.set(index, rollout);
      this.#body.append(el("div.rollout", el("h3.eyebrow", `Rollout ${index + 1}`), rollout.element));
    }
    return this.#rollouts.get(index);
  }
}

class Rollout {
  element = el("ol.turns");
  #calls = new Map(); // turn -> the element that awaits each call's result
  #chunks = new Map(); // chunk id -> {ref, rows}

  addAction({ turn, reasoning, calls, selected }) {
    const slots = calls.map(() => el("div.found", el("span.spinner")));
    this.#calls.set(turn, slots);
    this.mark(selected, "selected");
    this.element.append(
      el(
        "li.turn",
        el("span.turn-number", { "aria-label": `Turn ${turn}` }, String(turn)),
        el(
          "div",
          calls.map((call, index) => el("div.call", describeCall(call), slots[index])),
          !calls.length &&
            el(
              "div.call",
              callLine("Select", count(selected.length, "passage")),
              el("ul.chunks", this.#rows(selected, "selected")),
            ),
          reasoning && el("details.reasoning", el("summary", "Reasoning"), el("p", { dir: "auto" }, reasoning)),
        ),
      ),
    );
  }

  addObservation({ turn, results }) {
    const slots = this.#calls.get(turn);
    results.forEach(({ chunks, pruned, error }, index) => {
      this.mark(pruned, "pruned");
      const found = [
        error && el("p.call-error", error),
        chunks.length && chunkList(chunks.map((ref) => this.#track(ref))),
        pruned.length && chunkList(this.#rows(pruned, "pruned")),
      ].filter(Boolean);
      fill(slots[index], found.length ? found : el("p.muted", "Nothing new"));
    });
  }

  mark(ids, fate) {
    for (const id of ids) for (const row of this.#chunks.get(id)?.rows ?? []) setFate(row, fate);
  }

  #track(ref) {
    const row = chunkRow(ref);
    const rows = this.#chunks.get(ref.chunk_id)?.rows ?? [];
    this.#chunks.set(ref.chunk_id, { ref, rows: [...rows, row] });
    return row;
  }

  #rows(ids, fate) {
    const refs = ids.flatMap((id) => this.#chunks.get(id)?.ref ?? []);
    return refs.map((ref) => setFate(chunkRow(ref), fate));
  }
}

const chunkRow = (ref) => el("li.chunk", documentButton(ref, { where: place(ref) }), el("span"));

const chunkList = (rows) => folded("ul.chunks", rows, CHUNKS_SHOWN);

function setFate(row, fate) {
  row.dataset.fate = fate;
  row.lastChild.replaceWith(el(fate === "selected" ? "span.tag.good" : "span.tag", fate));
  return row;
}

const callLine = (tool, text) => el("p.call-line", el("span.tool", tool), text && el("span", { dir: "auto" }, text));

// A pattern that code built can fill the card, so it opens on request.
function describeCall(call) {
  const tool = TOOLS[call.tool] ?? "Invalid call";
  const { pattern } = call.arguments;
  if (!(typeof pattern === "string" && pattern.length > LONG_PATTERN)) return callLine(tool, subject(call));
  return el("details.call-line", el("summary", el("span.tool", tool), "a long pattern"), el("code", pattern));
}

/** A query or pattern says what was sought. The ids of a read or a prune are the model's own, and its chunks say more. */
function subject({ arguments: given }) {
  if (Array.isArray(given.chunk_ids)) return count(given.chunk_ids.length, "passage");
  const text = given.query ?? given.pattern;
  return typeof text === "string" ? text : null;
}
