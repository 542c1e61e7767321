// The answer: its status, each claim with the verdict of its checks, conflicts, and what is missing.

import { documentButton, findingList, marker, sourceItem, sourceList } from "../documents/sources.js";
import { callout, icon } from "../kit/callouts.js";
import { el } from "../kit/dom.js";
import { count, dotted, number, sentenceCase } from "../kit/wording.js";
import { CLAIM_PROBLEMS, banner, verdictOf } from "./wording.js";

const LIMIT_OF_CHECKS =
  "Code checks that quotes and values are in the source. A model judges whether they support the claim, and can be wrong.";

export function answerCard(answer) {
  const { claims, citations, coverage } = answer;
  const status = banner(answer);
  const extractive = answer.status === "extractive";
  const checked = !extractive && claims.length;
  const passed = claims.filter((claim) => claim.checks_passed).length;
  const supported = claims.filter((claim) => claim.support === "supported").length;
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
    missing(answer),
    answer.nearest.length && nearest(answer.nearest),
    el(
      "footer",
      el(
        "p",
        dotted(
          checked && `${passed} of ${count(claims.length, "claim")} passed`,
          checked && `${supported} supported`,
          `${number(coverage.chunks_read)} of ${count(coverage.chunks_in_scope, "passage")} read`,
          answer.model,
        ),
      ),
      checked && el("p", LIMIT_OF_CHECKS),
    ),
  );
}

export function claimItem(claim, citations) {
  const { tone, label, lead } = verdictOf(claim);
  const reasons = reasonsOf(claim);
  return el(
    `li.claim.${tone}`,
    icon(tone, label),
    el(
      "div",
      el("p.claim-text", { dir: "auto" }, claim.text, named(claim, citations).map(marker)),
      lead && el("div.claim-problems", el("strong", lead), " ", findingList(reasons)),
      claim.derived.length && el("p.claim-derived", workedOut(claim)),
    ),
  );
}

export function reasonsOf({ findings, problems }) {
  return findings.length ? findings : problems.map((code) => ({ message: CLAIM_PROBLEMS[code] ?? sentenceCase(code) }));
}

export function workedOut({ derived, sums }) {
  const withSum = (value) => sums.find((sum) => sum.endsWith(` = ${value}`)) ?? value;
  return `Worked out, not quoted: ${derived.map(withSum).join("; ")}`;
}

const named = (statement, citations) =>
  statement.citations.flatMap((number) => citations.find((citation) => citation.number === number) ?? []);

// Where all that is missing is support for doubtful claims, those claims have said so.
function missing({ missing, claims }) {
  const repeats = claims.some((claim) => claim.support === "doubtful" && missing?.includes(`“${claim.text}”`));
  return missing && !repeats && callout("caution", "Not found in what was read", missing);
}

const nearest = (refs) =>
  el(
    "div.nearest",
    el("h3.eyebrow", "Nearest passages, which do not answer it"),
    el(
      "ul",
      refs.map((ref) => el("li", documentButton(ref))),
    ),
  );
