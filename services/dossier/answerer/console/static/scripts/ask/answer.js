// The answer: its status, each claim with the verdict of its checks, conflicts, and what is missing.

import {
  documentButton,
  findingList,
  judgesReason,
  reasonsOf,
  marker,
  sourceItem,
  sourceList,
} from "../documents/sources.js";
import { callout, icon } from "../kit/callouts.js";
import { folded } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { count, dotted, number } from "../kit/wording.js";
import { banner, verdictOf } from "./wording.js";

const LIMIT_OF_CHECKS =
  "Code checks that quotes and values are in the source. A model judges whether they support the claim, and can be wrong.";

const DOCUMENTS_SHOWN = 5;

export function answerCard(answer, isOutdated = false) {
  const { claims, citations, coverage } = answer;
  const status = banner(answer, isOutdated);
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
        claims.map((claim) => claimItem(claim, citations, isOutdated)),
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

export function claimItem(claim, citations, isOutdated = false) {
  const { tone, label, lead } = verdictOf(claim, isOutdated);
  return el(
    `li.claim.${tone}`,
    icon(tone, label),
    el(
      "div",
      el("p.claim-text", { dir: "auto" }, claim.text, named(claim, citations).map(marker)),
      lead && el("div.claim-problems", el("strong", lead), " ", findingList(reasonsOf(claim))),
      !lead && judgesReason(claim),
      claim.derived.length && el("p.claim-derived", workedOut(claim)),
    ),
  );
}

export function workedOut({ derived, sums }) {
  const withSum = (value) => sums.find((sum) => sum.endsWith(` = ${value}`)) ?? value;
  return `Worked out, not quoted: ${derived.map(withSum).join("; ")}`;
}

const named = (statement, citations) =>
  statement.citations.flatMap((number) => citations.find((citation) => citation.number === number) ?? []);

export const missingTitle = ({ absent_from }) =>
  absent_from.length ? "Not in these documents" : "Not found in what was read";

function missing(answer) {
  const rows = answer.absent_from.map((ref) => el("li", documentButton(ref)));
  const read = rows.length && el("div.read-whole", el("p.eyebrow", "Read whole"), folded("ul", rows, DOCUMENTS_SHOWN));
  const tone = answer.status === "absent" ? "info" : "caution";
  return answer.missing && callout(tone, missingTitle(answer), answer.missing, read);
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
