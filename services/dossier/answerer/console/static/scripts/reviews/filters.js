// Which of a review's rows are shown, and in which order. It lives in the address, so a reload or a link keeps it.

import { button, debounced, field, optionsOf, select, textInput } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { number, sentenceCase } from "../kit/wording.js";
import { Ranges } from "./ranges.js";
import { CELL_STATUSES, ruleName } from "./wording.js";

export const ANY_RULE = "*";
export const BY_SEVERITY = "@severity";

const VERDICTS = { violation: "Breaks", undecided: "Undecided" };

export class RowFilters {
  #onChange;
  #inputs;
  #ranges;
  #order;
  #showsOpen;
  #clearer = button("Clear filters", () => this.clear(), "quiet");

  /**
   * What `address` says of a column or rule that the review no longer has is dropped.
   * `check(query)` fails where the service refuses it. `onChange` is given a column to bring into view, if any.
   */
  constructor({ fields, rules }, address, check, onChange) {
    this.#onChange = onChange;
    const names = fields.map(({ name }) => name);
    const sortsBy = (name) => names.includes(name) || (name === BY_SEVERITY && rules.length > 0);
    this.#order = sortsBy(address.sort) ? { sort: address.sort } : {};
    this.#order.descending = Boolean(address.descending) && this.#order.sort === address.sort;
    this.#showsOpen = Boolean(address.open);

    const onchange = () => this.#changed();
    const search = textInput(address.search, {
      type: "search",
      maxlength: 200,
      placeholder: "Name or title",
      oninput: debounced(onchange),
    });
    const statuses = Object.entries(CELL_STATUSES).map(([value, { title }]) => [value, title]);
    const status = select([["", "Any"], ...statuses], address.status, { onchange });
    const columns = names.map((name) => [name, sentenceCase(name)]);
    const column = select([["", "Any column"], ...columns], address.field, { onchange });
    const rule = select([["", "All rows"]], "", { onchange });
    for (const [verdict, label] of Object.entries(VERDICTS)) {
      const options = [ANY_RULE, ...rules.map(ruleName)].map((name) => [
        `${verdict}:${name}`,
        ruleLabel(verdict, name),
      ]);
      if (rules.length) rule.append(el("optgroup", { label }, optionsOf(options, `${verdict}:${address[verdict]}`)));
    }
    this.#inputs = { search, status, column, rule };
    this.#ranges = new Ranges(
      fields,
      address,
      (where) => check({ where }),
      (name) => this.#rangeChanged(name),
    );
    this.element = el(
      "div.stack",
      { role: "search" },
      el(
        "div.filters",
        field("Search", search),
        field("Status", status),
        field("In", column),
        rules.length && field("Rules", rule),
      ),
      el("div.toolbar", this.#ranges.element, this.#clearer),
    );
    this.#show();
  }

  get order() {
    return this.#order;
  }

  /** The columns that a range is set on. */
  get ranged() {
    return this.#ranges.names;
  }

  /** Whether the rows that a range can't decide are shown, in place of those within it. */
  get showsOpen() {
    return this.#showsOpen && this.ranged.length > 0;
  }

  /** The `violation` or the `undecided` of a query, or neither. */
  get verdict() {
    const [verdict, ...name] = this.#inputs.rule.value.split(":");
    return verdict ? { [verdict]: name.join(":") } : {};
  }

  get #plain() {
    const { search, status, column } = this.#inputs;
    return { search: search.value.trim(), status: status.value, field: status.value && column.value, ...this.verdict };
  }

  get isSet() {
    return Object.values(this.#plain).some(Boolean) || this.ranged.length > 0;
  }

  get address() {
    return { ...this.#plain, ...this.#ranges.address, open: this.showsOpen, ...this.#order };
  }

  get query() {
    return { ...this.#plain, where: this.#ranges.condition, where_undecided: this.showsOpen, ...this.#order };
  }

  /** `counts` are a review's `rule_counts`. */
  showCounts(counts) {
    for (const option of this.#inputs.rule.options) {
      const [verdict, ...rest] = option.value.split(":");
      const counted = counts.find(({ name }) => name === rest.join(":"));
      if (counted)
        option.text = `${ruleLabel(verdict, counted.name)} (${number(verdict === "violation" ? counted.broken : counted.undecided)})`;
    }
  }

  sortBy(order) {
    this.#order = order;
    this.#changed();
  }

  /** `verdict` is `violation` or `undecided`. */
  filterByRule(verdict, name) {
    this.#inputs.rule.value = `${verdict}:${name}`;
    this.#changed();
  }

  showOpen(shown) {
    this.#showsOpen = shown;
    this.#changed(this.ranged.at(-1));
  }

  clear() {
    for (const input of Object.values(this.#inputs)) input.value = "";
    this.#ranges.clear();
    this.#inputs.search.focus();
    this.#changed();
  }

  #rangeChanged(name) {
    this.#showsOpen = false;
    if (name) this.#order = { sort: name };
    this.#changed(name);
  }

  #changed(column) {
    this.#show();
    this.#onChange(column);
  }

  #show() {
    this.#inputs.column.disabled = !this.#inputs.status.value;
    this.#clearer.hidden = !this.isSet;
  }
}

const ruleLabel = (verdict, name) => `${VERDICTS[verdict]}: ${name === ANY_RULE ? "any rule" : name}`;
