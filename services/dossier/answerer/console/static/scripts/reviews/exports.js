// Downloads the rows that the filters leave, in the order in which they are shown.

import { field, select } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el } from "../kit/dom.js";
import { saveFile } from "../kit/save.js";
import { count, sentenceCase } from "../kit/wording.js";
import { getBlob, pathOf, withQuery } from "../service/api.js";

export const dateColumns = ({ fields }) => fields.filter(({ type }) => type === "date").map(({ name }) => name);

export async function exportRows({ id, name }, query) {
  const file = query.date_field ? `${name} - ${sentenceCase(query.date_field)}` : name;
  saveFile(await getBlob(withQuery(pathOf("reviews", id, "export"), query)), `${file}.${query.format}`);
}

export function exportCalendar(review, filters) {
  const names = dateColumns(review.request);
  const likeliest = [...filters.ranged.toReversed(), filters.order.sort].find((name) => names.includes(name));
  const column = select(
    names.map((name) => [name, sentenceCase(name)]),
    likeliest ?? names.at(-1),
  );
  const rows = `${count(review.matching, "row")}${filters.isSet ? " that the filters leave" : ""}`;
  return prompt({
    title: "Export to a calendar",
    body: [
      field("Dates of", column),
      el("p.muted", `An event for each date in the ${rows}. The file does not follow later changes.`),
    ],
    actions: [
      { label: "Export", run: () => exportRows(review, { ...filters.query, format: "ics", date_field: column.value }) },
    ],
  });
}
