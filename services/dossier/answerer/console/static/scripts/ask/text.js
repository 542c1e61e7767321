// An answer as plain text, for a mail or a memo. Every doubt that the page shows goes with it.

import { changeInWords, distinctChanges } from "../documents/changes.js";
import { relatedInWords } from "../documents/related.js";
import { reasonsOf, sourceInWords } from "../documents/sources.js";
import { reasonsInWords } from "../documents/staleness.js";
import { unwarnedCaveats } from "../documents/validity.js";
import { plainly } from "../kit/messages.js";
import { dotted, moment } from "../kit/wording.js";
import { missingTitle, workedOut } from "./answer.js";
import { ERASED_QUESTION, doubtsAbout } from "./thread.js";
import { NOT_CHECKED, banner, markInWords, termsInWords, verdictOf } from "./wording.js";

export function asText(request, earlier, answer, { created_at, outdated, marks, checkFailed }) {
  const { title, meaning } = banner(answer, outdated.length > 0);
  const paragraphs = [
    [request.query, dotted(created_at && moment(created_at), termsInWords(request))],
    earlier.map((each) => dotted(`Follows: ${each.question ?? ERASED_QUESTION}`, ...doubtsAbout(each))),
    outdated.length
      ? ["This answer may be out of date.", ...reasonsInWords(outdated)]
      : [checkFailed && `${NOT_CHECKED}.`],
    marks.map((mark) => dotted(...markInWords(mark))),
    [`${title}. ${meaning ?? ""}`, ...answer.warnings.map((warning) => `Warning: ${plainly(warning)}`)],
    answer.claims.map((claim) => claimLine(claim, answer.status !== "extractive")),
    answer.conflicts.map((conflict) => `The sources disagree: ${markers(conflict)}`),
    [
      answer.missing && `${missingTitle(answer)}: ${answer.missing}`,
      ...answer.absent_from.map((ref) => `Read whole: ${sourceInWords(ref)}`),
    ],
    ...answer.citations.map(sourceLines),
  ];
  return paragraphs
    .map((lines) => lines.filter(Boolean).join("\n"))
    .filter(Boolean)
    .join("\n\n");
}

const markers = ({ citations }) => citations.map((number) => `[${number}]`).join("");

function claimLine(claim, checked) {
  const { lead } = verdictOf(claim);
  const doubt = checked && lead && `(${[lead, ...reasonsOf(claim).map(({ message }) => message)].join(" ")})`;
  return [claim.text, markers(claim), claim.derived.length && `(${workedOut(claim)})`, doubt].filter(Boolean).join(" ");
}

const sourceLines = (citation) => [
  `[${citation.number}] ${dotted(sourceInWords(citation), citation.ocr && "read by OCR")}`,
  `“${citation.quote}”`,
  ...unwarnedCaveats(citation).map(({ text }) => text),
  ...distinctChanges(citation).map(changeInWords),
  ...relatedInWords(citation),
];
