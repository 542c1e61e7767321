// Hands a file to the browser's downloads. A plain link would not carry the key.

import { el } from "./dom.js";

export function saveFile(blob, name) {
  // Untyped, so that an uploaded HTML file can't be opened as a page of this origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
