// The answer: its status, each claim with the verdict of its checks, conflicts, and what is missing.

import { callout, icon } from "./callouts.js";
import { el } from "./dom.js";
import { sourceItem, sourceList } from "./evidence.js";
import { openDocument } from "./viewer.js";
import { CLAIM_PROBLEMS, STATUSES, count, documentName, dotted, number, place, sentenceCase } from "./wording.js";

const LIMIT_OF_CHECKS =
  "A passed check shows that the quotes and values are in the source. It does not show that they prove the claim.";

export function answerCard(answer) {
  const { claims, citations, coverage } = answer;
  const status = STATUSES[answer.status] ?? { tone: "info", title: sentenceCase(answer.status) };
  const extractive = answer.status === "extractive";
  const checked = !extractive && claims.length;
  const passed = claims.filter((claim) => claim.checks_passed).length;
  return el(
    "section.card.answer",
    { "aria-label": "Answer" },
    el(`header.status.${status.tone}`, icon(status.tone), el("div", el("h2", status.title), el("p", status.meaning))),
    extractive &&
      el(
        "ol.sources",
        claims.flatMap((claim) => named(claim, citations).map((citation) => sourceItem(citation, claim.text))),
      ),
    checked &&
      el(
        "ol.claims",
        claims.map((claim) => claimItem(claim, citations)),
      ),
    // A conflict's own words are among the claims.
    answer.conflicts.map((conflict) =>
      callout("caution", "The sources disagree", null, sourceList(named(conflict, citations))),
    ),
    answer.missing && callout("caution", "The model could not find", answer.missing),
    el(
      "footer",
      el(
        "p",
        dotted(
          checked && `${passed} of ${count(claims.length, "claim")} passed`,
          `${number(coverage.chunks_read)} of ${count(coverage.chunks_in_scope, "passage")} read`,
          answer.model,
        ),
      ),
      checked && el("p", LIMIT_OF_CHECKS),
    ),
  );
}

export function claimItem(claim, citations) {
  const problems = claim.problems.map((problem) => CLAIM_PROBLEMS[problem] ?? sentenceCase(problem));
  return el(
    claim.checks_passed ? "li.claim" : "li.claim.failed",
    claim.checks_passed ? icon("good", "Passed its checks") : icon("bad", "Failed its checks"),
    el(
      "div",
      el("p.claim-text", { dir: "auto" }, claim.text, named(claim, citations).map(marker)),
      problems.length && el("p.claim-problems", el("strong", "Check failed. "), problems.join(" ")),
      claim.derived.length &&
        el("p.claim-derived", `Worked out by the model, and not checked: ${claim.derived.join(", ")}`),
    ),
  );
}

const named = (statement, citations) =>
  statement.citations.flatMap((number) => citations.find((citation) => citation.number === number) ?? []);

function marker(citation) {
  const where = dotted(documentName(citation), place(citation));
  return el(
    "button.marker",
    {
      type: "button",
      title: where,
      "aria-label": `Citation ${citation.number}: ${where}`,
      onclick: () => openDocument(citation),
    },
    String(citation.number),
  );
}
