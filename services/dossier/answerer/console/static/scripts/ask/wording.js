// What the console calls the outcomes of a question and the steps of its search.

import { sentenceCase } from "../kit/wording.js";

const STATUSES = {
  answered: { tone: "good", title: "Answered", meaning: "Every claim passed its checks, and its quotes support it." },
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

const DOUBTFUL = {
  tone: "caution",
  title: "Doubtful",
  meaning: "The quotes are in the source, but may not say what a claim says. Read them before you rely on it.",
};

const UNCHECKED = {
  tone: "info",
  title: "Answered",
  meaning: "The quotes and values are in the source. The meaning of a claim was not checked, so read its quotes.",
};

/** Only an answer whose every claim is supported is green. */
export function banner({ status, support }) {
  if (["answered", "partial"].includes(status) && support === "doubtful") return DOUBTFUL;
  if (status === "answered" && support !== "supported") return UNCHECKED;
  return STATUSES[status] ?? { tone: "info", title: sentenceCase(status) };
}

const VERDICTS = {
  supported: { tone: "good", label: "Passed its checks, and is supported" },
  unchecked: {
    tone: "info",
    label: "Passed its checks, but its meaning was not checked",
    lead: "Meaning not checked.",
  },
  doubtful: { tone: "caution", label: "Doubtful", lead: "Doubtful." },
  contradicted: { tone: "bad", label: "Failed its checks: contradicted", lead: "Contradicted." },
  failed: { tone: "bad", label: "Failed its checks", lead: "Check failed." },
};

export function verdictOf({ checks_passed, support }) {
  if (!checks_passed && support !== "contradicted") return VERDICTS.failed;
  return VERDICTS[support] ?? VERDICTS.doubtful;
}

/** For the answers of the first release, which have no findings. */
export const CLAIM_PROBLEMS = {
  uncited: "It cites no source.",
  unknown_source: "It cites a source that the model was not given.",
  quote_not_found: "Its quote is not in the source.",
  value_not_in_quote: "A number, amount or date in it is not in its quotes.",
  unsupported_absence: "It says that something is absent, and no quote supports that.",
};

export const POLICIES = {
  context1: "Context-1",
  messages: "Messages model",
  auto: "Automatic",
  builtin: "Built-in",
  single: "Single search",
};

/** Why a trace has no answer, by its stop reason. */
export const UNANSWERED = {
  cancelled: "The caller stopped the search, or left before it ended.",
  error: "The search ended in an error.",
  otherwise: "The caller asked for passages only, or the request ended before an answer was written.",
};

export const TOOLS = { search_corpus: "Search", grep_corpus: "Grep", read_document: "Read", prune_chunks: "Prune" };
