// The form in which a person confirms a cell, or gives it another value.

import { problemCallout } from "../kit/callouts.js";
import { button, checkbox, field, select, textInput } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { call, getJson, pathOf, withQuery } from "../service/api.js";
import { EXAMPLES } from "./wording.js";

const CONFIRMABLE = ["found", "present", "absent"];

/**
 * `onChanged` is given the row as it then stands. Where that is not the user's doing, it is also given what they had
 * typed, which comes back here as `unsaved`.
 */
export function correctionForm(reviewId, row, column, onChanged, unsaved) {
  const cell = row.cells[column.name];
  const isPresent = cell?.status === "present";
  const given = unsaved ?? { inWords: isPresent, note: cell?.correction?.note };
  const value = valueControl(column, given.value ?? (isPresent ? "" : cell?.text));
  const words = textInput(given.words ?? cell?.words, { required: true, maxlength: 2_000, placeholder: "unlimited" });
  const note = textInput(given.note, { maxlength: 2_000 });
  const [valueField, wordsField] = [field("Value", value), field("Words", words)];
  const show = () => {
    valueField.hidden = value.disabled = inWords.control.checked;
    wordsField.hidden = words.disabled = !inWords.control.checked;
  };
  const inWords = checkbox("The contract gives no plain value: keep its words", {
    checked: given.inWords,
    onchange: show,
  });
  show();
  const failure = el("div.stack");

  const save = async (change) => {
    const { key, revision } = row;
    const body = { key, revision, field: column.name, note: note.value.trim() || null, ...change };
    try {
      onChanged(await call("POST", pathOf("reviews", reviewId, "corrections"), body));
    } catch (problem) {
      if (problem.code !== "row_changed") throw problem;
      const [current] = (await getJson(withQuery(pathOf("reviews", reviewId), { key }))).rows;
      if (!current) throw problem;
      const typed = { inWords: inWords.control.checked, value: value.value, words: words.value };
      const untouched = { inWords: current.cells[column.name]?.status === "present" };
      onChanged(current, { note: note.value, ...(change.value || change.words ? typed : untouched) });
    }
  };
  let busy = false;
  const send = async (change) => {
    if (busy) return;
    busy = true;
    await save(change).catch((problem) => fill(failure, problemCallout("It was not saved", problem)));
    busy = false;
  };
  const correct = (event) => {
    event.preventDefault();
    send({ action: "correct", ...(words.disabled ? { value: value.value.trim() } : { words: words.value.trim() }) });
  };
  // Only a run makes an outdated row current, so until then a second confirmation would change nothing.
  const isUnsettled = !cell?.correction || (cell.correction.outdated && !row.outdated.length);
  const mayConfirm = CONFIRMABLE.includes(cell?.status) && isUnsettled;
  return el(
    "form.stack.correction",
    { onsubmit: correct },
    mayConfirm &&
      el(
        "div.toolbar",
        button("Confirm", () => send({ action: "confirm" }), "primary"),
      ),
    valueField,
    wordsField,
    (column.type !== "text" || isPresent) && inWords,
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
