// Hands a file to the browser's downloads. A plain link would not carry the key.

import { el } from "./dom.js";

export function saveFile(content, name) {
  // Untyped, so that an uploaded HTML file can't be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export const saveJson = (value, name) => saveFile(`${JSON.stringify(value, null, 2)}\n`, name);
