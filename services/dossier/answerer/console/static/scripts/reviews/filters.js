// Which of a review's rows are shown.

import { debounced, field, select, textInput } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { sentenceCase } from "../kit/wording.js";
import { CELL_STATUSES, ruleName } from "./wording.js";

export function rowFilters({ fields, rules }, onchange) {
  const choice = (options) => select(options, "", { onchange });
  const search = textInput("", {
    type: "search",
    maxlength: 200,
    placeholder: "Name or title",
    oninput: debounced(onchange),
  });
  const status = choice([["", "Any"], ...Object.entries(CELL_STATUSES).map(([value, { title }]) => [value, title])]);
  const column = choice([["", "Any column"], ...fields.map(({ name }) => [name, sentenceCase(name)])]);
  const violation = choice([["", "All rows"], ["*", "Any rule"], ...rules.map(ruleName).map((name) => [name, name])]);
  column.disabled = true;
  status.addEventListener("change", () => (column.disabled = !status.value));
  return {
    element: el(
      "div.filters",
      { role: "search" },
      field("Search", search),
      field("Status", status),
      field("In", column),
      rules.length && field("Breaks", violation),
    ),
    read: () => ({
      search: search.value.trim(),
      status: status.value,
      field: column.value,
      violation: violation.value,
    }),
  };
}
