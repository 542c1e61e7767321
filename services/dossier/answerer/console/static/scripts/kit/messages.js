// The services' messages are for programs and operators, and name fields and settings. These are for the page.

import { sentenceCase } from "./wording.js";

const MORE_TIME = "Allow more time under Options, or try again.";
const SET_LINK = "Open it in the library, and set its link under Details.";

const TITLES = {
  empty_scope: "Nothing to search",
  scope_too_large: "Too much to read whole",
  not_all_documents: "Not every document was read",
  amendment_hidden: "An amendment was left out",
  amendment_unplaced: "An amendment could not be placed",
  amendment_draft: "A draft would change this",
  not_in_force: "Not in force",
  link_unresolved: "A related document is missing or in doubt",
  engine_unavailable: "The search model is not available",
};

/** In place of the whole message. */
const MESSAGES = {
  deadline_exceeded: `The time ran out. ${MORE_TIME}`,
  empty_scope: "There is no document where you searched. Add documents, or choose others.",
  scope_too_large: "These documents are too long to be read whole. Name the contract in the question, or choose fewer in the library.",
  not_all_documents:
    "This question is about every document, and not all were read, so the answer may leave some out. " +
    "A review reads each one.",
  no_answer_model: "A review needs an answer model, and this service has none.",
  trace_not_found: "It has expired, or it is another key's and has not been shared.",
  file_not_found: "It was sent as text, so there is no file.",
  unauthorized: "The service needs a key that it knows.",
  document_exists: "Someone has just stored a document of that name. Try again, to choose what happens to it.",
};

/** In place of a part. */
const PHRASES = [
  [/; a larger `deadline_s` may find more\./, `. ${MORE_TIME}`],
  [/, or raise `deadline_s`/, ", or allow more time under Options"],
  [/`deadline_s`/, "the time limit"],
  [/reached DOSSIER_MAX_TURNS/, "reached its limit of turns"],
  [/Widen `document_ids` or `where`\./, "Ask about its whole family, or the whole collection."],
  [/Upload that one, or set the link with `dossier documents set`\./, "Add that one, or set the link under Details."],
  [/Set (?:its|the) link with `dossier documents set`\./, SET_LINK],
  [/is in DOSSIER_LOCAL_ONLY_COLLECTIONS/, "is local-only"],
  [/Raise `max_total_tokens`, or the service's own ceiling\./, ""],
  [/, or (?:raise|add its encoding to) DOSSIER_\w+/, ""],
  [/\b(of|outside) this Scope\b/, "$1 your choice"],
  [/\b([Tt]he) Scope\b/, "$1 choice of documents"],
];

const FOR_OPERATORS = /DOSSIER_[A-Z]|`/;

export const titleOf = ({ code }) => TITLES[code] ?? sentenceCase(code);

/** `notice` is a warning or a Problem. */
export function plainly({ code, message }) {
  if (Object.hasOwn(MESSAGES, code)) return MESSAGES[code];
  const reworded = PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), message);
  const sentences = reworded.split(/(?<=\.) (?=[A-Z])/);
  const kept = sentences.filter((sentence) => !FOR_OPERATORS.test(sentence));
  return kept.length ? kept.join(" ") : message;
}
