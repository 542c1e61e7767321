// Tells the reader of a past answer, or of a review's row, that what it rests on has changed.

import { callout } from "../kit/callouts.js";
import { el } from "../kit/dom.js";

const MOST_REASONS = 5;

/** `outdated` is as a trace or a row gives it. */
export function reasonsInWords(outdated) {
  const reasons = [...new Set(outdated.map(({ message }) => message))];
  const more = reasons.splice(MOST_REASONS).length;
  return more ? [...reasons, `And ${more} more.`] : reasons;
}

export function stalenessNotice(subject, outdated, remedy) {
  const reasons = reasonsInWords(outdated).map((reason) => el("p", { dir: "auto" }, reason));
  return callout("caution", `${subject} may be out of date`, null, reasons, remedy);
}
