// Follow-up questions, and the exchanges that came before one.

import { button } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { submitOnEnter } from "./form.js";

const FOLLOWS = "\nThis follows: ";
const [MOST_EXCHANGES, MOST_CHARACTERS] = [50, 50_000];

/** The trace of a follow-up holds the search's query, which also has the questions that it leans on. */
export function questionOf(trace) {
  const [query, follows] = trace.query?.split(FOLLOWS) ?? [];
  return { query, follows };
}

export const earlierExchanges = (history) =>
  history.map(({ question, answer }) =>
    el("details.exchange", el("summary", { dir: "auto" }, question), el("p", { dir: "auto" }, answer)),
  );

export function followUpForm(request, answer, onAsk) {
  const { collections, document_ids, where, as_of, instructions } = request;
  const exchange = { question: request.query, answer: [...answer.answer].slice(0, MOST_CHARACTERS).join("") };
  const history = [...(request.history ?? []), exchange].slice(-MOST_EXCHANGES);
  const label = "Ask a follow-up";
  const box = el("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: label,
    "aria-label": label,
    onkeydown: submitOnEnter,
  });
  const submit = (event) => {
    event.preventDefault();
    const query = box.value.trim();
    if (query) onAsk({ query, history, collections, document_ids, where, as_of, instructions });
  };
  return el("form.card.ask.follow-up", { onsubmit: submit }, box, button("Follow up", null, null, { type: "submit" }));
}
