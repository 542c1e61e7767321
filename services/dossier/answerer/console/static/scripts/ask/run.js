// One question on the page, live or from its trace: the answer beside the search that led to it.

import { callout, problemCallout, warningCallout, working } from "../kit/callouts.js";
import { el, fill } from "../kit/dom.js";
import { dotted, moment, number, scopeInWords, sentenceCase } from "../kit/wording.js";
import { Problem } from "../service/api.js";
import { answerActions } from "./actions.js";
import { answerCard, claimItem } from "./answer.js";
import { passagesCard, sourcesCard, withTerms } from "./evidence.js";
import { recordCard } from "./record.js";
import { SearchCard } from "./search.js";
import { stalenessNotice } from "./staleness.js";
import { earlierExchanges, followUpForm, questionOf } from "./thread.js";
import { UNANSWERED } from "./wording.js";

const STAGES = {
  queued: "Starting the search",
  writing: "Writing the answer and checking each claim",
  repairing: "Asking the model to mend the claims that failed",
};

export class Run {
  #request;
  #onFollowUp;
  #answer;
  #heading;
  #byline;
  #outcome = el("div.stack", { "aria-live": "polite" });
  #activity = el("div", working("Starting"));
  #claims = el("ol.claims");
  #warnings = el("div.stack");
  #actions = el("div.stack");
  #followUp = el("div.stack");
  #evidence = el("div.stack");
  #record = el("div.stack");
  #search = new SearchCard();

  constructor(request, onFollowUp) {
    const { query, instructions, history, follows } = request;
    this.#request = request;
    this.#onFollowUp = onFollowUp;
    this.#heading = el("h1", { tabindex: -1, dir: "auto" }, query ?? "Erased question");
    this.#byline = el(
      "p.muted",
      dotted(scopeInWords(request), instructions && `Instructions: ${instructions}`, follows && `Follows: ${follows}`),
    );
    fill(this.#outcome, el("section.card", el("h2", "Answer"), this.#claims, this.#activity));
    this.element = el(
      "article.run",
      el("header", history && earlierExchanges(history), this.#heading, this.#byline),
      el("div.stack", this.#warnings, this.#outcome, this.#actions, this.#followUp, this.#evidence),
      el("div.stack.working-out", this.#search.element, this.#record),
    );
  }

  static fromTrace(trace, onFollowUp) {
    const { document_ids, where, as_of } = trace.erased ? {} : trace.request;
    const request = { ...questionOf(trace), collections: trace.collections, document_ids, where, as_of };
    const run = new Run(request, onFollowUp);
    if (trace.erased) {
      const why =
        "A document that this search touched was deleted, so the question, the reasoning and the answer were erased " +
        "with it. The steps and timings remain.";
      run.#conclude(callout("info", "This trace was erased", why), trace);
    } else if (trace.answer) {
      run.showAnswer(trace.answer);
      run.#warnings.prepend(stalenessNotice(trace.answer));
    } else if (trace.failure) {
      const again = () => onFollowUp({ ...request, follows: undefined, query: trace.query });
      run.showProblem(new Problem(trace.failure), trace.collections.length && again);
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

  onEvent = (name, data) => {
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
  };

  showAnswer(given) {
    const placed = (refs = []) => refs.map((ref) => withTerms(ref, given.retrieval.results, this.#request.as_of));
    const answer = (this.#answer = { ...given, citations: placed(given.citations), nearest: placed(given.nearest) });
    this.#conclude(answerCard(answer), answer.retrieval, answer);
    fill(this.#actions, answerActions(this.#request, answer));
    if (this.#request.collections.length) fill(this.#followUp, followUpForm(this.#request, answer, this.#onFollowUp));
  }

  showProblem(problem, retry) {
    const title = problem.retrieval
      ? "The search finished, but no answer was written"
      : "The question was not answered";
    this.#concludeEarly(problemCallout(title, problem, retry), problem.retrieval);
  }

  showStopped() {
    this.#concludeEarly(callout("info", "Stopped", "You stopped this question before it was answered."));
  }

  showRecord(trace) {
    this.#byline.prepend(`${moment(trace.created_at)} · `);
    this.#search.replay(trace.turns);
    if (this.#answer && trace.answer) fill(this.#actions, answerActions(this.#request, this.#answer, trace));
    fill(this.#record, recordCard(trace));
  }

  #concludeEarly(notice, retrieval) {
    const written =
      this.#claims.children.length &&
      el("section.card", el("h2", "Written so far, and not the whole answer"), this.#claims);
    this.#conclude([notice, written], retrieval);
  }

  /** `retrieval` is a `/retrieve` response or a trace, and is missing where the search never ended. */
  #conclude(outcome, retrieval, answer) {
    fill(this.#outcome, outcome);
    this.#search.finish(retrieval);
    if (!retrieval) return;
    fill(this.#warnings, (answer ?? retrieval).warnings.map(warningCallout));
    const cited = answer?.citations ?? [];
    const results = retrieval.results.map((result) => ({ ...result, as_of: this.#request.as_of }));
    fill(
      this.#evidence,
      cited.length && answer.status !== "extractive" && sourcesCard(cited),
      results.length && passagesCard(results, { open: !cited.length && !answer?.nearest.length }),
    );
  }
}
