// The form in which a person confirms a cell, or gives it another value.

import { problemCallout } from "../kit/callouts.js";
import { button, field, select, textInput } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { call, pathOf } from "../service/api.js";

const EXAMPLES = { duration: "60 days", money: "EUR 5,000", date: "31 January 2026", number: "12.5" };

/** `onCorrected` is given the row as it then stands. */
export function correctionForm(reviewId, row, column, onCorrected) {
  const cell = row.cells[column.name];
  const value = valueControl(column, cell?.text);
  const note = textInput(cell?.correction?.note, { maxlength: 2_000 });
  const failure = el("div.stack");

  const send = async (change) => {
    const body = { key: row.key, field: column.name, note: note.value.trim() || null, ...change };
    try {
      onCorrected(await call("POST", pathOf("reviews", reviewId, "corrections"), body));
    } catch (problem) {
      fill(failure, problemCallout("It was not saved", problem));
    }
  };
  const correct = (event) => {
    event.preventDefault();
    send({ action: "correct", value: value.value.trim() });
  };
  const mayConfirm = ["found", "absent"].includes(cell?.status) && (!cell.correction || cell.correction.outdated);
  return el(
    "form.stack.correction",
    { onsubmit: correct },
    mayConfirm &&
      el(
        "div.toolbar",
        button("Confirm", () => send({ action: "confirm" }), "primary"),
      ),
    field("Value", value),
    field("Note", note),
    failure,
    el(
      "div.toolbar",
      button("Correct", null, null, { type: "submit" }),
      cell?.status !== "absent" && button("It is absent", () => send({ action: "correct", value: null })),
      cell?.correction && button("Undo", () => send({ action: "clear" }), "quiet"),
    ),
  );
}

function valueControl({ type, options }, text) {
  const choices = type === "boolean" ? ["Yes", "No"] : options;
  if (!choices) return textInput(text, { required: true, maxlength: 2_000, placeholder: EXAMPLES[type] });
  return select([["", ""], ...choices.map((choice) => [choice, choice])], text, { required: true });
}
