// The panel that opens a document over the page.

import { button } from "../kit/controls.js";
import { showModal } from "../kit/dialogs.js";
import { el } from "../kit/dom.js";
import { documentName } from "../kit/wording.js";
import { DocumentPane } from "./pane.js";

export function openDocument(ref) {
  const pane = new DocumentPane(button("Close", () => dialog.close()));
  const dialog = showPanel("dialog.viewer", documentName(ref), pane.element);
  pane.open(ref);
  pane.focus();
}

/** It comes in from the side, and a click beside it closes it. */
export function showPanel(selector, label, ...content) {
  const onmousedown = ({ target }) => target === dialog && dialog.close();
  const dialog = el(selector, { "aria-label": label, onmousedown }, content);
  showModal(dialog);
  return dialog;
}
