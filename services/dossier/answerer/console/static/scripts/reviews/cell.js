// One cell of a review beside its source, where a person confirms or corrects it.

import { DocumentPane } from "../documents/pane.js";
import { stalenessNotice } from "../documents/staleness.js";
import { showPanel } from "../documents/viewer.js";
import { callout, warningCallout } from "../kit/callouts.js";
import { button } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { dotted, sentenceCase } from "../kit/wording.js";
import { correctionForm } from "./correction.js";
import { grounds, headline, workingOut } from "./reading.js";
import { roleInWords, severityTone, undecidedNames, violationInWords, worstFirst } from "./wording.js";

/** With no `name`, the row's rules. The panel keeps the rows that were on the page when it opened. */
export function openCell(review, key, name, grid, onChanged) {
  const { fields, as_of } = review.request;
  const rows = [...review.rows];
  let index = rows.findIndex((row) => row.key === key);
  let trail = [name]; // from the cell that was opened, through the inputs that were followed

  const pane = new DocumentPane();
  const open = (ref) => pane.open({ ...ref, as_of });
  const heading = el("h2", { tabindex: -1 });
  const content = el("div.stack");
  const [back, on] = [button("Previous row", () => move(-1)), button("Next row", () => move(1))];

  function move(step) {
    if (!rows[index + step]) return;
    index += step;
    follow([name]);
  }

  function follow(next) {
    trail = next;
    const { collection, document_ids, title, cells } = rows[index];
    open(cells[trail.at(-1)]?.citations[0] ?? { collection, document_id: document_ids[0], title });
    describe();
    toTop();
  }

  function toTop() {
    heading.focus();
    for (const frame of [content, dialog]) frame.scrollTo(0, 0);
  }

  function describe(unsaved) {
    const row = rows[index];
    const field = fields.find((each) => each.name === trail.at(-1));
    const cell = row.cells[field?.name];
    const changed = (current, typed) => {
      rows[rows.findIndex((each) => each.key === current.key)] = current;
      onChanged();
      if (rows[index] !== current || trail.at(-1) !== field.name) return;
      describe(typed);
      const next = content.querySelector(".up") ?? (!on.disabled && on);
      if (typed || !next) toTop();
      else next.focus();
    };
    back.disabled = index === 0;
    on.disabled = index === rows.length - 1;
    dialog.ariaLabel = heading.textContent = sentenceCase(field?.name ?? "rules");
    fill(
      content,
      trail.length > 1 &&
        el(
          "button.link.up",
          { type: "button", onclick: () => follow(trail.slice(0, -1)) },
          `Back to ${sentenceCase(trail.at(-2))}`,
        ),
      el(
        "p.muted",
        { dir: "auto" },
        dotted(row.title, row.key, roleInWords(row)),
        field?.description && el("small", field.description),
      ),
      unsaved && rowChanged(),
      field ? headline(cell) : verdicts(row, review.request),
      row.outdated.length && stalenessNotice("This row", row.outdated, el("p", "Run the review again to read it.")),
      row.warnings.map(warningCallout),
      cell && field.formula && workingOut(cell, row, (input) => follow([...trail, input])),
      cell && grounds(cell, open),
      field && !field.formula && review.may_change && correctionForm(review.id, row, field, changed, unsaved),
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
  const dialog = showPanel("dialog.viewer.split", null, side, pane.element);
  dialog.addEventListener("keydown", onkeydown);
  dialog.addEventListener("close", () => grid.focus(rows[index].key, name));
  move(0);
}

function rowChanged() {
  const why = "Nothing was saved, since a run or a person changed it first. This is how it now stands.";
  return Object.assign(callout("caution", "The row changed", why), { role: "alert" });
}

function verdicts(row, request) {
  const undecided = undecidedNames(row, request);
  const why = "A value that it needs is missing, in doubt or can't be compared. Check the row's cells.";
  return [
    worstFirst(row.violations).map((each) => callout(severityTone(each), violationInWords(each), each.message)),
    undecided.map((rule) => callout("info", `Undecided: ${rule}`, why)),
    !row.violations.length &&
      !undecided.length &&
      el("p.muted", row.pending ? "It has not been read yet." : "Every rule holds."),
  ];
}
