// Follow-up questions, and the exchanges that came before one.

import { traceAddress } from "../addresses.js";
import { button, hint, tag } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { onOptionsChange, options, submitOnEnter, typingFault } from "./form.js";
import { termsInWords } from "./wording.js";

const [MOST_EXCHANGES, MOST_CHARACTERS] = [50, 50_000];
export const ERASED_QUESTION = "Erased question";

/** What a reader must know before relying on an earlier exchange. */
export const doubtsAbout = ({ outdated = [], marks = [], answer }) =>
  [
    outdated.length && "May be out of date",
    marks.some(({ verdict }) => verdict === "wrong") && "Marked wrong",
    answer?.status === "unverified" && "Unverified",
    answer?.support === "doubtful" && "Doubtful",
  ].filter(Boolean);

/** `earlier` is as a trace gives it. */
export const earlierExchanges = (earlier) =>
  earlier.map((exchange) =>
    el(
      "details.exchange",
      el(
        "summary",
        el("span", { dir: "auto" }, exchange.question ?? ERASED_QUESTION),
        doubtsAbout(exchange).map((doubt) => tag(doubt, "caution")),
      ),
      el("p", { dir: "auto" }, exchange.answer?.answer ?? "No answer is recorded."),
      el("p", el("a", { href: traceAddress(exchange.id) }, "Open it with its sources")),
    ),
  );

/** The fields of a request that tie it to the exchanges before it. */
export function threadFields(earlier) {
  const shortened = (text) => [...text].slice(0, MOST_CHARACTERS).join("");
  const history = earlier
    .filter(({ question, answer }) => question && answer)
    .map(({ question, answer }) => ({ question, answer: shortened(answer.answer) }));
  return { follows: earlier.at(-1)?.id, history: history.slice(-MOST_EXCHANGES) };
}

/** A follow-up keeps the documents of `request`, and its date and instructions unless Options say otherwise. */
export function followUpForm(request, onAsk, signal) {
  const atFirst = options();
  const next = () => {
    const chosen = options();
    // An option that was set, and has been cleared since, is not taken from the question again.
    const kept = (name) => chosen[name] ?? (atFirst[name] ? null : request[name]);
    const { collections, document_ids, where } = request;
    const terms = { collections, document_ids, where, as_of: kept("as_of"), instructions: kept("instructions") };
    return { ...chosen, ...terms, query: box.value.trim() };
  };
  const label = "Ask a follow-up";
  const box = el("textarea", {
    rows: 1,
    dir: "auto",
    placeholder: label,
    "aria-label": label,
    onkeydown: submitOnEnter,
  });
  const terms = el("small", { dir: "auto" });
  const obstacle = el("p.hint", { role: "alert", hidden: true });
  const showTerms = () => (terms.textContent = termsInWords(next()));
  const onsubmit = (event) => {
    event.preventDefault();
    const fault = typingFault(next());
    hint(obstacle, fault);
    if (!fault) onAsk(next());
  };
  showTerms();
  onOptionsChange(showTerms, signal);
  const send = button("Follow up", null, null, { type: "submit" });
  return el("form.card.ask.follow-up", { onsubmit, autocomplete: "off" }, box, send, terms, obstacle);
}
