// An answer as plain text, for a mail or a memo. Every doubt that the page shows goes with it.

import { changeInWords, distinctChanges } from "../documents/changes.js";
import { sourceInWords } from "../documents/sources.js";
import { plainly } from "../kit/messages.js";
import { dotted, scopeInWords } from "../kit/wording.js";
import { reasonsOf, workedOut } from "./answer.js";
import { banner, verdictOf } from "./wording.js";

export function asText(request, answer) {
  const { title, meaning } = banner(answer);
  const paragraphs = [
    [request.query, scopeInWords(request)],
    [`${title}. ${meaning ?? ""}`, ...answer.warnings.map((warning) => `Warning: ${plainly(warning)}`)],
    answer.claims.map((claim) => claimLine(claim, answer.status !== "extractive")),
    [answer.missing && `Not found in what was read: ${answer.missing}`],
    ...answer.citations.map(sourceLines),
  ];
  return paragraphs
    .map((lines) => lines.filter(Boolean).join("\n"))
    .filter(Boolean)
    .join("\n\n");
}

function claimLine(claim, checked) {
  const { lead } = verdictOf(claim);
  const doubt = checked && lead && `(${[lead, ...reasonsOf(claim).map(({ message }) => message)].join(" ")})`;
  const markers = claim.citations.map((number) => `[${number}]`).join("");
  return [claim.text, markers, claim.derived.length && `(${workedOut(claim)})`, doubt].filter(Boolean).join(" ");
}

const sourceLines = (citation) => [
  `[${citation.number}] ${dotted(sourceInWords(citation), citation.ocr && "read by OCR")}`,
  `“${citation.quote}”`,
  citation.superseded_by && `Superseded by ${citation.superseded_by.document_id}`,
  ...distinctChanges(citation).map(changeInWords),
];
