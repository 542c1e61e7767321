// What speaks against relying on a whole document: it is a draft, is not in force on the day, or is in doubt.

import { plainly } from "../kit/messages.js";
import { day, today } from "../kit/wording.js";

/**
 * Each has a short `label` and a `text`. It is given a document's facts, and may be given the day `as_of`, and the
 * `warnings` that are shown anyway. A doubt that is one of those is `warned`.
 */
export function caveats({ validity, doubts = [], superseded_by, as_of, warnings = [] }) {
  const { draft, first_day, last_day, ended_by } = validity ?? {};
  const asked = as_of ?? today();
  const isWarned = (doubt) => warnings.some(({ message }) => message === doubt.message);
  const found = doubts.map((doubt) => ({ label: "In doubt", text: plainly(doubt), warned: isWarned(doubt) }));
  if (draft) {
    found.unshift({ label: "Draft", text: "It is a draft that was not agreed, so it is not in force." });
  } else if (superseded_by) {
    found.unshift({ label: "Superseded", text: `It is superseded by ${superseded_by.document_id}.` });
  } else if (first_day && asked < first_day) {
    found.unshift({ label: "Not yet in force", text: `It is in force only from ${day(first_day)}.` });
  } else if (last_day && last_day < asked) {
    const cause = ended_by ? `, and ${ended_by} ended it` : "";
    found.unshift({ label: "Ended", text: `Its last day was ${day(last_day)}${cause}.` });
  }
  return found;
}

export const unwarnedCaveats = (ref) => caveats(ref).filter(({ warned }) => !warned);
