// Filters on the values of columns: a range, or a day in the next 90. They become a condition in the rules' language.

import { button, field, removableChip, select, textInput } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el, fill } from "../kit/dom.js";
import { day, sentenceCase } from "../kit/wording.js";
import { Problem } from "../service/api.js";
import { EXAMPLES } from "./wording.js";

const SOON = "90 days";

export class Ranges {
  #fields;
  #ranges = new Map(); // a column's name -> {soon}, or {from, to}
  #check;
  #onChange;
  #toggles;
  #adder = button("Filter by range", () => this.#askForRange());
  #chips = el("div.chips");

  /** `check(condition)` fails where the service refuses it. `onChange` is given the column that a filter was set on. */
  constructor(fields, address, check, onChange) {
    this.#fields = fields.filter(({ type }) => type in EXAMPLES);
    this.#check = check;
    this.#onChange = onChange;
    for (const { name, type } of this.#fields) {
      const [from, to] = [address[`from.${name}`], address[`to.${name}`]];
      if (type === "date" && address[`soon.${name}`]) this.#ranges.set(name, { soon: true });
      else if (from || to) this.#ranges.set(name, { from, to });
    }
    this.#toggles = this.#fields
      .filter(({ type }) => type === "date")
      .map(({ name }) => {
        const toggle = () => this.#set(name, !this.#ranges.get(name)?.soon && { soon: true });
        return el("button.chip", { type: "button", value: name, onclick: toggle }, sentenceCase(name));
      });
    const label = `In the next ${SOON}`;
    this.element = el(
      "div.toolbar.ranges",
      { hidden: !this.#fields.length },
      this.#toggles.length &&
        el("div.toolbar", { role: "group", "aria-label": label }, el("span.muted", label), this.#toggles),
      this.#adder,
      this.#chips,
    );
    this.#show();
  }

  /** The columns that are filtered on. */
  get names() {
    return [...this.#ranges.keys()];
  }

  get address() {
    const entries = [...this.#ranges].flatMap(([name, range]) =>
      Object.entries(range).map(([end, value]) => [`${end}.${name}`, value]),
    );
    return Object.fromEntries(entries);
  }

  get condition() {
    return [...this.#ranges].map(([name, range]) => conditionOf(name, range)).join(" and ");
  }

  clear() {
    this.#ranges.clear();
    this.#show();
  }

  #set(name, range) {
    if (range) this.#ranges.set(name, range);
    else this.#ranges.delete(name);
    this.#show();
    this.#onChange(range ? name : null);
  }

  #show() {
    for (const toggle of this.#toggles) toggle.ariaPressed = Boolean(this.#ranges.get(toggle.value)?.soon);
    const chip = (column) => {
      const range = this.#ranges.get(column.name);
      const remove = () => {
        this.#set(column.name, null);
        this.#adder.focus();
      };
      return range && !range.soon && removableChip(rangeInWords(column, range), remove);
    };
    fill(this.#chips, this.#fields.map(chip));
  }

  async #askForRange() {
    const [from, to] = [textInput("", { maxlength: 100 }), textInput("", { maxlength: 100 })];
    const show = () => {
      const { name, type } = this.#fields[column.selectedIndex];
      const range = this.#ranges.get(name);
      for (const [input, value] of [
        [from, range?.from],
        [to, range?.to],
      ])
        Object.assign(input, {
          type: type === "date" ? "date" : "text",
          placeholder: EXAMPLES[type],
          value: value ?? "",
        });
    };
    const column = select(
      this.#fields.map(({ name }) => [name, sentenceCase(name)]),
      this.names.at(-1),
      { onchange: show },
    );
    show();
    const run = async () => {
      const range = { from: from.value.trim(), to: to.value.trim() };
      if (!range.from && !range.to) throw new Problem({ detail: "Give at least one end of the range." });
      await this.#check(conditionOf(column.value, range));
      return range;
    };
    const range = await prompt({
      title: "Filter by range",
      body: [
        field("Column", column),
        el("div.fields", field("From", from), field("To", to)),
        el("p.muted", "Both ends count. Either may be left empty."),
      ],
      actions: [{ label: "Filter", run }],
    });
    if (range) this.#set(column.value, range);
  }
}

/** What was typed stays one value, and can't become a part of the condition. */
const quoted = (text) => `'${text.replace(/['"\\]/g, "")}'`;

function conditionOf(name, { soon, from, to }) {
  if (soon) return `today <= ${name} <= today + ${SOON}`;
  return [from && quoted(from), name, to && quoted(to)].filter(Boolean).join(" <= ");
}

function rangeInWords({ name, type }, { from, to }) {
  const [written, least, most] =
    type === "date" ? [day, "on or after", "on or before"] : [String, "at least", "at most"];
  if (from && to) return `${sentenceCase(name)} from ${written(from)} to ${written(to)}`;
  return `${sentenceCase(name)} ${from ? least : most} ${written(from || to)}`;
}
