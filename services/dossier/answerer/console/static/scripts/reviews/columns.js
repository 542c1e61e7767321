// The editor's lists of columns and rules. Each row is read as it was typed, finished or not.

import { field, linesOf, select, textBox, textInput } from "../kit/controls.js";
import { Rows } from "../kit/rows.js";
import { SEVERITIES, TYPES } from "./wording.js";

const SOURCES = { read: "The model", formula: "A formula" };
const ABOUT_COLUMNS =
  "A model reads each column from the contract, unless it has a formula over other columns and today: " +
  "start + term, renews_on(first_end, period), notice_by(first_end, period, notice). A formula costs nothing.";
const ABOUT_RULES =
  "A rule says what should hold, by the columns' names: notice <= 90 days, cap >= EUR 1,000,000, present(escrow). " +
  "Join them with and, or, not.";
const CODE = { class: "growing code", spellcheck: "false", autocapitalize: "off", maxlength: 2_000 };

/** `onRename` is given a column's old name and its new one. */
export const columnRows = (onRename) =>
  new Rows("Columns", "column", (column) => columnRow(column, onRename), [], ABOUT_COLUMNS);

export const ruleRows = () => new Rows("Rules", "rule", ruleRow, [], ABOUT_RULES);

/** Give a column its new name in each formula and rule of `form`. Quoted text and functions keep theirs. */
export function renameIn(form, from, to) {
  for (const input of form.querySelectorAll(".code"))
    input.value = input.value.replace(/'[^']*'|"[^"]*"|\w+\(?/g, (word) => (word === from ? to : word));
}

/** Rules name columns, so a name is one word: "Notice period" becomes `notice_period`. */
function identifier(text) {
  if (/^(?:[A-Za-z_]\w*)?$/.test(text)) return text;
  const words = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/\w+/g);
  return words?.join("_").replace(/^\d/, "_$&") ?? text;
}

/** A column of a stored review comes with `renamed_from`, its name there. */
function columnRow(column, onRename) {
  let known = column.name;
  const rename = () => {
    name.value = identifier(name.value.trim());
    if (name.value && name.validity.valid && (!known || onRename(known, name.value))) known = name.value;
  };
  const name = textInput(column.name, {
    maxlength: 64,
    placeholder: "notice",
    pattern: "[A-Za-z_]\\w*",
    title: "A name in Latin letters. The description may be in any language.",
    onchange: rename,
  });
  const show = () => {
    const computed = source.value === "formula";
    descriptionField.hidden = computed;
    formulaField.hidden = formula.disabled = !computed;
    choicesField.hidden = choices.disabled = type.value !== "enum";
    name.required = computed || description.value;
  };
  const type = select(TYPES, column.type, { onchange: show });
  const source = select(SOURCES, column.formula == null ? "read" : "formula", { onchange: show });
  const description = textBox(column.description, {
    placeholder: "The notice needed to terminate for convenience",
    oninput: show,
  });
  const formula = textBox(column.formula, { ...CODE, required: true, placeholder: "start + term" });
  const choices = textBox(column.options?.join("\n"), { required: true });
  const descriptionField = whole(field("What to find", description));
  const formulaField = whole(field("Formula", formula));
  const choicesField = whole(field("Choices, one on each line", choices));
  show();
  const read = () => ({
    name: name.value,
    type: type.value,
    ...(description.value.trim() && { description: description.value.trim() }),
    ...(type.value === "enum" && { options: linesOf(choices) }),
    ...(source.value === "formula" && { formula: linesOf(formula).join(" ") }),
    ...(column.renamed_from && { renamed_from: column.renamed_from }),
  });
  const always = [field("Column", name), field("Type", type), field("Filled by", source)];
  return { controls: [always, descriptionField, formulaField, choicesField], read };
}

function ruleRow(given) {
  const name = textInput(given.name, { maxlength: 200, placeholder: "We can leave within 90 days" });
  const severity = select(SEVERITIES, given.severity ?? "medium");
  const rule = textBox(given.rule, { ...CODE, required: Boolean(given.name), placeholder: "notice <= 90 days" });
  name.oninput = () => (rule.required = name.value);
  return {
    controls: [field("Rule's name", name), field("Severity", severity), whole(field("What should hold", rule))],
    read: () => ({ name: name.value.trim(), severity: severity.value, rule: linesOf(rule).join(" ") }),
  };
}

function whole(element) {
  element.classList.add("whole");
  return element;
}
