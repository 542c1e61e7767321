// What a cell says and why: its value, its working, what people and the checks said of it, and its quotes.

import { documentButton, findingList, judgesReason, reasonsOf, sourceTags } from "../documents/sources.js";
import { callout } from "../kit/callouts.js";
import { el } from "../kit/dom.js";
import { plainly } from "../kit/messages.js";
import { day, dotted, moment, sentenceCase } from "../kit/wording.js";
import { cellStatus, cellTags, cellText, cellValue } from "./wording.js";

export function headline(cell) {
  if (!cell) return el("p.muted", "It has not been read yet.");
  const { title, meaning } = cellStatus(cell);
  const since = cell.effective_date && `In force from ${day(cell.effective_date)}`;
  const about = !cell.correction && dotted(meaning, since);
  return [
    el("p.cell-value", el("span", { dir: "auto" }, cellText(cell) ?? title), el("span.tags", cellTags(cell))),
    about && el("p.muted", about),
    cell.correction && correctionNote(cell.correction),
    cell.earlier_confirmation && earlierConfirmation(cell.earlier_confirmation),
  ];
}

/** How a computed cell came about. `open` shows one of the cells of `row` that it rests on. */
export function workingOut({ working, inputs }, row, open) {
  const input = (name) =>
    el(
      "li",
      el("button.link", { type: "button", value: name, onclick: () => open(name) }, sentenceCase(name)),
      el("div", row.cells[name] ? cellValue(row.cells[name]) : el("span.muted", "Not read")),
    );
  return el(
    "section.stack.formula",
    working && el("div", el("h3.eyebrow", "Worked out"), el("p", { dir: "auto" }, working)),
    inputs.length &&
      el(
        "div",
        el("h3.eyebrow", "From these cells"),
        el("p.muted", "If it is wrong, correct the cell that is at fault."),
        el("ul.inputs", inputs.map(input)),
      ),
  );
}

/** `open` shows a citation in its document. */
export function grounds(cell, open) {
  const { tone } = cellStatus(cell);
  const { findings } = cell;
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

const signed = ({ by, at }) => `${by ? ` by ${by}` : ""} on ${moment(at)}`;

function correctionNote(correction) {
  const { action, note, outdated, read, read_text } = correction;
  const reading = read && (read_text ?? read.words ?? cellStatus(read).title);
  return callout(
    outdated ? "caution" : "good",
    `${action === "confirm" ? "Confirmed" : "Corrected"}${signed(correction)}`,
    note,
    outdated && el("p", "The document or the column has changed since. Check it again."),
    read && (outdated || action !== "confirm") && el("p", `The model read: ${reading}`),
  );
}

const earlierConfirmation = (confirmation) =>
  callout(
    "caution",
    "This is a new reading",
    `Before it, ${confirmation.text ?? "its absence"} was confirmed${signed(confirmation)}. Check it again.`,
    confirmation.note && el("p", { dir: "auto" }, confirmation.note),
  );
