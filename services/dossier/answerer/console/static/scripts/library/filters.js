// The library's search and filters. They live in the address, so that a reload or a link keeps them.

import { metadataEntries, typed } from "../documents/metadata.js";
import { button, checkbox, debounced, field, removableChip, select, textInput } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el, fill } from "../kit/dom.js";
import { day } from "../kit/wording.js";

const TESTS = { $in: "is", $nin: "is not", $gte: "is at least", $lte: "is at most" };

export class Filters {
  #onChange;
  #family;
  #conditions;
  #inputs;
  #chips = el("div.chips");
  #names = new Set();

  constructor({ search, dated_from, dated_to, warnings, family, metadata }, onChange) {
    this.#onChange = onChange;
    this.#family = family;
    this.#conditions = conditionsIn(metadata);
    const date = (value) => el("input", { type: "date", value, onchange: onChange });
    const warned = checkbox("With warnings", { checked: Boolean(warnings), onchange: onChange });
    const placeholder = "Name, title, party or metadata";
    this.#inputs = {
      search: textInput(search, { type: "search", maxlength: 200, placeholder, oninput: debounced(onChange) }),
      from: date(dated_from),
      to: date(dated_to),
      warned: warned.control,
    };
    this.element = el(
      "div.card.stack",
      { role: "search" },
      el(
        "div.filters",
        field("Search", this.#inputs.search),
        field("Dated from", this.#inputs.from),
        field("Dated to", this.#inputs.to),
        warned,
        button("Filter by metadata", () => this.#askForCondition()),
      ),
      this.#chips,
    );
    this.#showChips();
  }

  get #plain() {
    const { search, from, to, warned } = this.#inputs;
    const dates = { dated_from: from.value, dated_to: to.value };
    return { search: search.value.trim(), ...dates, warnings: warned.checked, family: this.#family };
  }

  get address() {
    return { ...this.#plain, metadata: this.#conditions.length && JSON.stringify(this.#conditions) };
  }

  get query() {
    return {
      ...this.#plain,
      where: this.#conditions.length ? JSON.stringify({ $and: this.#conditions.map(clause) }) : null,
    };
  }

  /** What is filtered on, to follow a count of documents. Empty where nothing is. */
  get label() {
    const { search, dated_from, dated_to, warnings, family } = this.#plain;
    const parts = [
      search && `“${search}”`,
      family && `the family of ${family}`,
      dated_from && `from ${day(dated_from)}`,
      dated_to && `to ${day(dated_to)}`,
      warnings && "with warnings",
      ...this.#conditions.map(inWords),
    ].filter(Boolean);
    return parts.length ? `: ${parts.join(", ")}` : "";
  }

  suggestFrom(documents) {
    for (const { metadata } of documents) for (const [name] of metadataEntries(metadata)) this.#names.add(name);
  }

  setFamily(id) {
    this.#family = id;
    this.#changed();
  }

  addCondition(...condition) {
    if (!this.#conditions.some((other) => inWords(other) === inWords(condition))) this.#conditions.push(condition);
    this.#changed();
  }

  #changed() {
    this.#showChips();
    this.#inputs.search.focus({ preventScroll: true });
    this.#onChange();
  }

  #showChips() {
    const remove = (index) => {
      this.#conditions.splice(index, 1);
      this.#changed();
    };
    fill(
      this.#chips,
      this.#family && removableChip(`The family of ${this.#family}`, () => this.setFamily(null)),
      this.#conditions.map((condition, index) => removableChip(inWords(condition), () => remove(index))),
    );
  }

  #askForCondition() {
    const options = [...this.#names].map((value) => el("option", { value }));
    const name = textInput("", { required: true, list: "metadata-names" });
    const [test, value] = [select(TESTS), textInput("", { required: true })];
    prompt({
      title: "Filter by metadata",
      body: [
        field("Name", name),
        field("Test", test),
        field("Value", value),
        el("p.muted", "To compare dates, write them as 2026-01-31."),
        el("datalist", { id: "metadata-names" }, options),
      ],
      actions: [
        { label: "Add filter", run: () => this.addCondition(name.value.trim(), test.value, value.value.trim()) },
      ],
    });
  }
}

const inWords = ([name, test, text]) => `${name} ${TESTS[test]} ${text}`;

// Whoever types 2026 can't know whether it was stored as a number or as text.
const clause = ([name, test, text]) => ({
  [name]: { [test]: test.endsWith("in") ? [text, typed(text)] : typed(text) },
});

/** An address may have been cut short or typed. */
function conditionsIn(json) {
  try {
    return JSON.parse(json).filter(([name, test, text]) => name && test in TESTS && typeof text === "string");
  } catch {
    return [];
  }
}
