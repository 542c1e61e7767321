// One question on the page, live or from its trace: the answer beside the search that led to it.

import { claimItem, answerCard } from "./answer.js";
import { callout, problemCallout, warningCallout, working } from "./callouts.js";
import { el, fill } from "./dom.js";
import { passagesCard, sourcesCard } from "./evidence.js";
import { recordCard } from "./record.js";
import { SearchCard } from "./search.js";
import { UNANSWERED, dotted, moment, number, sentenceCase } from "./wording.js";

const STAGES = {
  queued: "Starting the search",
  writing: "Writing the answer and checking each claim",
  repairing: "Asking the model to mend the claims that failed",
};

export class Run {
  #heading;
  #byline;
  #outcome = el("div.outcome", { "aria-live": "polite" });
  #activity = el("div", working("Starting"));
  #claims = el("ol.claims");
  #warnings = el("div.stack");
  #evidence = el("div.stack");
  #record = el("div.stack");
  #search = new SearchCard();

  constructor({ query, collections, instructions }) {
    const scope = collections.length ? `In ${collections.join(", ")}` : "In documents sent with the question";
    this.#heading = el("h1", { tabindex: -1, dir: "auto" }, query ?? "Erased question");
    this.#byline = el("p.muted", dotted(scope, instructions && `Instructions: ${instructions}`));
    fill(this.#outcome, el("section.card", el("h2", "Answer"), this.#claims, this.#activity));
    this.element = el(
      "article.run",
      el("header", this.#heading, this.#byline),
      el("div.stack", this.#warnings, this.#outcome, this.#evidence),
      el("div.stack", this.#search.element, this.#record),
    );
  }

  static fromTrace(trace) {
    const run = new Run({ ...trace, instructions: trace.request.instructions });
    if (trace.erased) {
      const why =
        "A document that this search touched was deleted, so the question, the reasoning and the answer were erased " +
        "with it. The steps and timings remain.";
      run.#conclude(callout("info", "This trace was erased", why), trace);
    } else if (trace.answer) {
      run.showAnswer(trace.answer);
    } else {
      const why = UNANSWERED[trace.stop_reason] ?? UNANSWERED.otherwise;
      run.#conclude(callout("info", "No answer is recorded", why), trace);
    }
    run.showRecord(trace);
    return run;
  }

  focus() {
    this.#heading.focus();
  }

  onEvent(name, data) {
    if (name === "action") {
      this.#search.addAction(data);
      fill(this.#activity, working("Searching"));
    } else if (name === "observation") {
      this.#search.addObservation(data);
    } else if (name === "claim") {
      this.#claims.append(claimItem(data, data.sources));
    } else if (name === "progress") {
      const counted = data.done != null && data.total && `${number(data.done)} of ${number(data.total)}`;
      fill(this.#activity, working(dotted(STAGES[data.stage] ?? sentenceCase(data.stage), counted)));
    }
  }

  showAnswer(answer) {
    this.#conclude(answerCard(answer), answer.retrieval, answer);
  }

  showProblem(problem, retry) {
    const title = problem.retrieval
      ? "The search finished, but no answer was written"
      : "The question was not answered";
    const again = el("button.button", { type: "button", onclick: retry }, "Try again");
    this.#conclude(problemCallout(title, problem, again), problem.retrieval);
  }

  showStopped() {
    this.#conclude(callout("info", "Stopped", "You stopped this question before it was answered."));
  }

  showRecord(trace) {
    this.#byline.prepend(`${moment(trace.created_at)} · `);
    this.#search.replay(trace.turns);
    fill(this.#record, recordCard(trace));
  }

  /** `retrieval` is a `/retrieve` response or a trace, and is missing where the search never ended. */
  #conclude(outcome, retrieval, answer) {
    fill(this.#outcome, outcome);
    this.#search.finish(retrieval);
    if (!retrieval) return;
    fill(this.#warnings, (answer ?? retrieval).warnings.map(warningCallout));
    const cited = answer?.citations ?? [];
    fill(
      this.#evidence,
      cited.length && answer.status !== "extractive" && sourcesCard(cited),
      retrieval.results.length && passagesCard(retrieval.results, { open: !cited.length }),
    );
  }
}
