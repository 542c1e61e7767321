// What the console calls a review's states, columns and cells.

import { tag } from "../kit/controls.js";
import { count, dollars, dotted, number, sentenceCase } from "../kit/wording.js";

export const TYPES = {
  text: "Text",
  boolean: "Yes or no",
  duration: "Length of time",
  date: "Date",
  money: "Money",
  number: "Number",
  enum: "One of a list",
};

export const SEVERITIES = { high: "High", medium: "Medium", low: "Low" };

export const CELL_STATUSES = {
  found: { title: "Found" },
  absent: { title: "Absent", meaning: "The model read the whole contract, and found nothing on this." },
  not_found: { title: "Not found", tone: "caution", meaning: "Nothing was found, but the contract may still have it." },
  conflict: { title: "Conflict", tone: "caution", meaning: "The documents disagree, and no amendment settles it." },
  unverified: { title: "Unverified", tone: "bad", meaning: "The model's reading failed its checks." },
  error: { title: "Error", tone: "bad", meaning: "It could not be read. Run the review again." },
};

export const cellStatus = ({ status }) => CELL_STATUSES[status] ?? { title: sentenceCase(status), tone: "caution" };

const STATES = { running: ["Running", "info"], done: ["Done", "good"], interrupted: ["Interrupted", "caution"] };

/** What has changed since a review was run. Empty where nothing has. */
export const changesInWords = ({ outdated_rows, new_documents }) =>
  [
    outdated_rows && `What ${count(outdated_rows, "row")} rested on has changed.`,
    new_documents && `${count(new_documents, "document")} ${new_documents === 1 ? "is" : "are"} in no row yet.`,
  ]
    .filter(Boolean)
    .join(" ");

export function stateTag(review) {
  const { state, progress } = review;
  if (state === "done" && changesInWords(review)) return tag("May be out of date", "caution", changesInWords(review));
  if (state === "done" && progress.failed) return tag("Done, with errors", "caution");
  return tag(...(STATES[state] ?? [sentenceCase(state)]));
}

export const progressInWords = ({ done, total, failed }) =>
  dotted(`${number(done)} of ${count(total, "row")}`, failed && `${number(failed)} with errors`);

export const costInWords = ({ input_tokens, output_tokens, cost_usd }) =>
  dotted(count(input_tokens + output_tokens, "token"), cost_usd != null && dollars(cost_usd));

export const ruleName = (rule) => rule.name ?? rule.rule ?? rule;

const SEVERITY_TONES = { high: "bad", low: "info" };

export const severityTone = ({ severity }) => SEVERITY_TONES[severity] ?? "caution";
const rank = ({ severity }) => Object.keys(SEVERITIES).indexOf(severity ?? "medium");
export const worstFirst = (violations) => violations.toSorted((one, other) => rank(one) - rank(other));
export const violationInWords = (violation) => dotted(SEVERITIES[violation.severity], ruleName(violation));

/** What a reader must know beside a cell's value. */
export function cellTags({ correction, status, support, citations, earlier }) {
  if (correction) {
    const title = correction.action === "confirm" ? "Confirmed" : "Corrected";
    return correction.outdated ? tag(`${title}, changed since`, "caution") : tag(title, "good");
  }
  return [
    support === "doubtful" && ["found", "absent"].includes(status) && tag("Doubtful", "caution"),
    support === "unchecked" && tag("Unchecked", "info"),
    earlier.length && tag("Amended", "info"),
    citations.some(({ ocr }) => ocr) && tag("OCR", "info"),
  ];
}
