// One cell of a review beside its source, where a person confirms or corrects it.

import { DocumentPane } from "../documents/pane.js";
import { documentButton, findingList, judgesReason, reasonsOf, sourceTags } from "../documents/sources.js";
import { stalenessNotice } from "../documents/staleness.js";
import { showPanel } from "../documents/viewer.js";
import { callout, warningCallout } from "../kit/callouts.js";
import { button } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { plainly } from "../kit/messages.js";
import { day, dotted, moment, sentenceCase } from "../kit/wording.js";
import { correctionForm } from "./correction.js";
import { cellStatus, cellTags, severityTone, violationInWords, worstFirst } from "./wording.js";

/** With no `name`, the row's violations. The panel keeps the rows that were on the page when it opened. */
export function openCell(review, key, name, grid, onCorrected) {
  const rows = [...review.rows];
  const field = review.request.fields.find((each) => each.name === name);
  let index = rows.findIndex((row) => row.key === key);

  const pane = new DocumentPane();
  const open = (ref) => pane.open({ ...ref, as_of: review.request.as_of });
  const heading = el("h2", { tabindex: -1 }, sentenceCase(name ?? "violations"));
  const content = el("div.stack");
  const [back, on] = [button("Previous row", () => move(-1)), button("Next row", () => move(1))];

  function move(step) {
    if (!rows[index + step]) return;
    index += step;
    const { collection, document_ids, title, cells } = rows[index];
    open(cells[name]?.citations[0] ?? { collection, document_id: document_ids[0], title });
    describe();
    heading.focus();
  }

  function describe() {
    const row = rows[index];
    const corrected = (changed) => {
      rows[rows.indexOf(row)] = changed;
      describe();
      (on.disabled ? heading : on).focus();
      onCorrected();
    };
    back.disabled = index === 0;
    on.disabled = index === rows.length - 1;
    fill(
      content,
      el("p.muted", { dir: "auto" }, dotted(row.title, row.key), field?.description && el("small", field.description)),
      row.outdated.length && stalenessNotice("This row", row.outdated),
      row.warnings.map(warningCallout),
      field ? reading(row.cells[name], open) : rules(row),
      field && review.may_change && correctionForm(review.id, row, field, corrected),
    );
  }

  const onkeydown = (event) => {
    const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    move(step);
  };
  const header = el(
    "header",
    heading,
    button("Close", () => dialog.close()),
  );
  const side = el("section.cell", header, content, el("footer.toolbar", back, on));
  const dialog = showPanel("dialog.viewer.split", heading.textContent, side, pane.element);
  dialog.addEventListener("keydown", onkeydown);
  dialog.addEventListener("close", () => grid.focus(rows[index].key, name));
  move(0);
}

function reading(cell, open) {
  if (!cell) return el("p.muted", "It has not been read yet.");
  const { title, tone, meaning } = cellStatus(cell);
  const { correction, findings } = cell;
  // `detail` repeats the findings, for a reader who has only that.
  const note = findings.reduce((rest, { message }) => rest.replace(message, ""), cell.detail ?? "").trim();
  const quote = (citation) =>
    el(
      "li",
      el(
        "div",
        documentButton(citation, { open }),
        sourceTags(citation),
        el("blockquote", { dir: "auto" }, citation.quote),
      ),
    );
  const former = ({ effective_date, citations }) => [
    el("h3.eyebrow", effective_date ? `Earlier, from ${day(effective_date)}` : "Earlier"),
    el("ul.sources", citations.map(quote)),
  ];
  return [
    el("p.cell-value", el("span", { dir: "auto" }, cell.text ?? title), el("span.tags", cellTags(cell))),
    correction
      ? correctionNote(correction)
      : el("p.muted", dotted(meaning, cell.effective_date && `In force from ${day(cell.effective_date)}`)),
    findings.length &&
      callout(
        tone ?? (cell.support === "unchecked" ? "info" : "caution"),
        "The checks found",
        null,
        el("p", findingList(reasonsOf(cell))),
      ),
    note && callout(tone ?? "info", "Note", plainly({ message: note })),
    !findings.length && judgesReason(cell),
    cell.citations.length && el("ul.sources", cell.citations.map(quote)),
    cell.earlier.toReversed().map(former),
  ];
}

function correctionNote({ action, by, at, note, outdated, read, read_text }) {
  const who = `${action === "confirm" ? "Confirmed" : "Corrected"}${by ? ` by ${by}` : ""} on ${moment(at)}`;
  return callout(
    outdated ? "caution" : "good",
    who,
    note,
    outdated && el("p", "The document or the column has changed since. Check it again."),
    read && (outdated || action !== "confirm") && el("p", `The model read: ${read_text ?? cellStatus(read).title}`),
  );
}

function rules({ violations, unchecked_rules, pending }) {
  const unchecked = unchecked_rules.map((rule) => el("p", el("code", rule)));
  return [
    worstFirst(violations).map((each) => callout(severityTone(each), violationInWords(each), each.message)),
    unchecked.length && callout("info", "Not checked, for want of a value", null, unchecked),
    !violations.length &&
      !unchecked.length &&
      el("p.muted", pending ? "It has not been read yet." : "Every rule holds."),
  ];
}
