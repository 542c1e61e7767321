// What the console calls the values of the wire contract, and how it writes numbers, times and places.

export const STATUSES = {
  answered: { tone: "good", title: "Answered", meaning: "Every claim passed its checks." },
  partial: {
    tone: "caution",
    title: "Partly answered",
    meaning: "Every claim passed its checks, but part of the question is still open.",
  },
  extractive: {
    tone: "info",
    title: "Passages only",
    meaning: "No answer model took part. These are the best passages, quoted; the conclusion is yours to draw.",
  },
  not_found: {
    tone: "caution",
    title: "Not found",
    meaning: "Nothing that was read answers the question. That does not show that the documents are silent on it.",
  },
  absent: {
    tone: "info",
    title: "Absent from these documents",
    meaning: "The model read every passage of the documents searched, and found nothing on this.",
  },
  unverified: {
    tone: "bad",
    title: "Unverified",
    meaning: "A claim failed its checks. Read the source before you rely on it.",
  },
  incomplete: {
    tone: "bad",
    title: "Incomplete",
    meaning: "The answer model was cut off or refused. What follows may leave out something that matters.",
  },
};

export const CLAIM_PROBLEMS = {
  uncited: "It cites no source.",
  unknown_source: "It cites a source that the model was not given.",
  quote_not_found: "Its quote is not in the source.",
  value_not_in_quote: "A number, amount or date in it is not in its quotes.",
  unsupported_absence: "It says that something is absent, and no quote supports that.",
};

export const POLICIES = { context1: "Context-1", builtin: "Built-in", single: "Single search" };

/** Why a trace has no answer, by its stop reason. */
export const UNANSWERED = {
  cancelled: "The caller stopped the search, or left before it ended.",
  error: "The search ended in an error.",
  otherwise: "The caller asked for passages only, or the request ended before an answer was written.",
};

export const TOOLS = { search_corpus: "Search", grep_corpus: "Grep", read_document: "Read", prune_chunks: "Prune" };

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const seconds = (value) => (value < 1 ? `${Math.round(value * 1000)} ms` : `${value.toFixed(1)} s`);
export const moment = (iso) => new Date(iso).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const sentenceCase = (code) => code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const documentName = (ref) => ref.title ?? ref.document_id;

/** Where a chunk or citation stands in its document. */
export function place(ref) {
  // A document's first heading is often its title too.
  const path = (ref.section?.split(" > ") ?? []).filter((heading) => heading !== ref.title);
  return dotted(path.join(" › "), ref.page && `page ${ref.page}`);
}
