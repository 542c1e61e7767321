// Defines a review: its documents, columns and rules.

import { go, reviewAddress } from "../addresses.js";
import { chosenScope, scopePicker } from "../ask/scope.js";
import { attempt, callout, working } from "../kit/callouts.js";
import { button, field, select, textInput } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { Rows } from "../kit/rows.js";
import { scopeInWords } from "../kit/wording.js";
import { Problem, getJson, pathOf, withQuery } from "../service/api.js";
import { known } from "../service/known.js";
import { readPlaybook, savePlaybook } from "./playbook.js";
import { confirmRun } from "./starting.js";
import { SEVERITIES, TYPES } from "./wording.js";

const ROW_KINDS = {
  family: "Each contract, with its amendments and orders",
  document: "Each document",
  metadata: "Each value of a metadata name",
};
const ABOUT_RULES =
  "A rule says what should hold, by the columns' names: notice <= '90 days', cap >= 'EUR 1,000,000', present(escrow). " +
  "Join them with and, or, not.";

export function editorView({ id }, signal) {
  const view = el("div.narrow-view");
  if (id === "new") fill(view, editor(null, signal));
  else
    attempt(view, "This review can't be opened", async () => {
      fill(view, working("Opening the review"));
      fill(view, editor(await getJson(withQuery(pathOf("reviews", id), { limit: 0 }), signal), signal));
    });
  return view;
}

/** A stored review keeps its documents and rows. */
function editor(review, signal) {
  const name = textInput(review?.name, { required: true, maxlength: 200, placeholder: "Supplier contracts, 2026" });
  const instructions = textInput("", { placeholder: "We are the Customer." });
  const columns = new Rows("Columns", "column", columnRow, [{}]);
  const rules = new Rows("Rules", "rule", ruleRow, [], ABOUT_RULES);
  const layout = review ? null : layoutFields();
  const failure = el("div.stack");

  const playbook = () => ({
    instructions: instructions.value.trim() || null,
    fields: columns.items,
    rules: rules.items,
  });
  const adopt = (given) => {
    instructions.value = given.instructions ?? "";
    columns.items = given.fields;
    rules.items = given.rules.map((rule) => (typeof rule === "string" ? { rule } : rule));
    layout?.adopt(given);
  };
  const start = async () => {
    const body = { name: name.value.trim(), ...playbook(), ...(layout && { ...chosenScope(), ...layout.read() }) };
    if (!body.fields.length) throw new Problem({ detail: "Give it at least one column." });
    if (body.collections?.length === 0) throw new Problem({ detail: "Tick a collection to review." });
    const started = await confirmRun(body, review?.id);
    if (started && !signal.aborted) go(reviewAddress(started.id));
  };
  const submit = async (event) => {
    event.preventDefault();
    if (starter.ariaDisabled === "true") return;
    starter.ariaDisabled = true;
    await attempt(failure, "The review was not started", start);
    starter.ariaDisabled = false;
  };
  const starter = button("Estimate and run", null, "primary", { type: "submit" });
  const unread = el("div.stack");
  const open = ({ target }) => {
    const [file] = target.files;
    target.value = "";
    attempt(unread, "The playbook was not opened", async () => adopt(await readPlaybook(file)));
  };
  if (review) adopt(review.request);

  return el(
    "form.stack.editor",
    { onsubmit: submit },
    el(
      "header.view-header",
      el("h1", review ? "Change the review" : "New review"),
      el(
        "label.button",
        el("input.visually-hidden", { type: "file", accept: ".json", onchange: open }),
        "Open playbook",
      ),
      button("Save playbook", () => savePlaybook({ ...review?.request, ...layout?.read(), ...playbook() }, name.value)),
    ),
    unread,
    !known.capabilities.answer_model &&
      callout("caution", "A review needs an answer model", "This service has none. Ask whoever runs it to set one."),
    el(
      "div.card.stack",
      el("div.fields", field("Name", name), field("Instructions", instructions)),
      layout ? [scopePicker("Review", signal), layout.element] : el("p.muted", scopeInWords(review.request)),
    ),
    el("div.card", columns.element),
    el("div.card", rules.element),
    failure,
    el("div.actions", el("a.button", { href: reviewAddress(review?.id) }, "Cancel"), starter),
  );
}

function layoutFields() {
  const show = () => (keyField.hidden = key.disabled = kind.value !== "metadata");
  const kind = select(ROW_KINDS, "family", { onchange: show });
  const key = textInput("", { required: true, placeholder: "folder" });
  const keyField = field("Metadata name", key);
  const asOf = el("input", { type: "date" });
  show();
  return {
    element: el("div.fields", field("One row for", kind), keyField, field("Terms as of (default: today)", asOf)),
    read: () => ({
      by_family: kind.value === "family",
      group_by: kind.value === "metadata" ? key.value.trim() : null,
      as_of: asOf.value || null,
    }),
    adopt({ group_by, by_family }) {
      if (group_by) [kind.value, key.value] = ["metadata", group_by];
      else if (by_family !== undefined) kind.value = by_family ? "family" : "document";
      show();
    },
  };
}

/** Rules name columns, so a name is one word: "Notice period" becomes `notice_period`. */
function identifier(text) {
  if (/^(?:[A-Za-z_]\w*)?$/.test(text)) return text;
  const words = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/\w+/g);
  return words?.join("_").replace(/^\d/, "_$&") ?? text;
}

function columnRow(column) {
  const name = textInput(column.name, {
    maxlength: 64,
    placeholder: "notice",
    pattern: "[A-Za-z_]\\w*",
    title: "A name in Latin letters. The description may be in any language.",
    onchange: () => (name.value = identifier(name.value.trim())),
  });
  const description = textInput(column.description, {
    placeholder: "The notice needed to terminate for convenience",
    oninput: () => (name.required = description.value),
  });
  const show = () => (choicesField.hidden = choices.disabled = type.value !== "enum");
  const type = select(TYPES, column.type, { onchange: show });
  const choices = el("textarea", { required: true, dir: "auto" }, column.options?.join("\n"));
  const choicesField = field("Choices, one on each line", choices);
  show();
  const options = () =>
    choices.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  const read = () =>
    name.value && {
      name: name.value,
      type: type.value,
      ...(description.value.trim() && { description: description.value.trim() }),
      ...(type.value === "enum" && { options: options() }),
    };
  return {
    controls: [
      field("Column", name),
      field("Type", type),
      wide(field("What to find", description)),
      wide(choicesField),
    ],
    read,
  };
}

function ruleRow(given) {
  const name = textInput(given.name, { maxlength: 200, placeholder: "We can leave within 90 days" });
  const severity = select(SEVERITIES, given.severity ?? "medium");
  const rule = textInput(given.rule, { class: "code", spellcheck: "false", placeholder: "notice <= '90 days'" });
  name.oninput = () => (rule.required = name.value);
  const read = () => {
    const text = rule.value.trim();
    return text && { name: name.value.trim() || text.slice(0, 200), severity: severity.value, rule: text };
  };
  return {
    controls: [field("Rule's name", name), field("Severity", severity), wide(field("What should hold", rule))],
    read,
  };
}

function wide(element) {
  element.classList.add("wide");
  return element;
}
