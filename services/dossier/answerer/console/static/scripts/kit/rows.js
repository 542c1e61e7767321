// A list in a form that the user can add to and take from.

import { button } from "./controls.js";
import { el } from "./dom.js";

export class Rows {
  #list = el("ul.rows");
  #readers = new Map();
  #noun;
  #build;
  #adder;

  /** `build(item)` gives a row's `controls`, and a `read` that returns its item, or null where it was left blank. */
  constructor(legend, noun, build, items, note) {
    this.#noun = noun;
    this.#build = build;
    this.#adder = button(`Add ${noun}`, () => this.#add({}).querySelector("input, select").focus(), "quiet.add");
    this.element = el("fieldset", el("legend", legend), note && el("p.muted", note), this.#list, this.#adder);
    this.items = items;
  }

  get items() {
    return [...this.#readers.values()].map((read) => read()).filter(Boolean);
  }

  set items(items) {
    this.#readers.clear();
    this.#list.replaceChildren();
    for (const item of items) this.#add(item);
  }

  #add(item) {
    const { controls, read } = this.#build(item);
    const remove = () => {
      this.#readers.delete(row);
      row.remove();
      this.#adder.focus();
    };
    const remover = el("button.remove", { type: "button", "aria-label": `Remove ${this.#noun}`, onclick: remove }, "×");
    const row = el("li", el("div.fields", controls), remover);
    this.#readers.set(row, read);
    this.#list.append(row);
    return row;
  }
}
