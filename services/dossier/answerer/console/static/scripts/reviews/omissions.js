// Counts the rows that a filter leaves out only because it can't decide them, and offers to list them.

import { callout } from "../kit/callouts.js";
import { button } from "../kit/controls.js";
import { count, sentenceCase } from "../kit/wording.js";
import { ANY_RULE } from "./filters.js";

export const omissions = (review, filters) => [ofRanges(review, filters), ofRule(review, filters)];

const listing = (rows) => (rows === 1 ? "List it" : "List them");

function ofRanges({ where_undecided }, filters) {
  const columns = filters.ranged.map(sentenceCase).join(" or ");
  const why = `${columns} is unknown or in doubt there, or can't be compared with the range.`;
  if (filters.showsOpen) {
    const leave = button("Back to the rows in range", () => filters.showOpen(false));
    return callout("info", "These rows could not be decided", why, leave);
  }
  const list = button(listing(where_undecided), () => filters.showOpen(true));
  return where_undecided && callout("caution", `${count(where_undecided, "row")} could not be decided`, why, list);
}

function ofRule({ rule_counts, undecided_rows }, filters) {
  const { violation } = filters.verdict;
  const isAny = violation === ANY_RULE;
  const rows = isAny ? undecided_rows : rule_counts.find(({ name }) => name === violation)?.undecided;
  const list = button(listing(rows), () => filters.filterByRule("undecided", violation));
  const title = rows && `${isAny ? "A" : "This"} rule is undecided in ${count(rows, "row")} of the review`;
  return rows && callout("caution", title, "An undecided rule may be broken too.", list);
}
