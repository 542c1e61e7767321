// A page of a PDF or a scan as it was signed, with a span marked on it.

import { attempt, callout, working } from "../kit/callouts.js";
import { button } from "../kit/controls.js";
import { centre, el, fill, svg } from "../kit/dom.js";
import { dotted, pageRanges } from "../kit/wording.js";
import { collectionPath, getJson, patiently, withQuery } from "../service/api.js";

const LONGEST_SPAN = 10_000;
const OFFICE_FILE = /\.(?:pp[st]|do[ct]|xls)\w?$/i;

export const hasPages = ({ id, chunks }) => chunks.some((chunk) => chunk.page) && !OFFICE_FILE.test(id);

/** `start` and `end` are in code points, and `words` is what stands between them. */
export function pageView({ collection, id, version }, start, end, words, signal) {
  const span = end > start && { start, end: Math.min(end, start + LONGEST_SPAN) };
  const position = el("span.muted", { role: "status" });
  const sheet = el("div.stack");
  let shown;
  let wanted;
  const back = button("Previous page", () => show(shown.page - 1), null, { disabled: true });
  const on = button("Next page", () => show(shown.page + 1), null, { disabled: true });
  const zoom = button("Enlarge", () => (zoom.ariaPressed = sheet.classList.toggle("enlarged")), "quiet");

  const show = (page) =>
    attempt(sheet, "The page can't be shown", async () => {
      wanted = page;
      fill(sheet, working("Drawing the page"));
      const path = withQuery(collectionPath(collection, "pages", id), { version, page, ...span });
      const reply = await patiently(() => getJson(path, signal));
      const figure = await picture(reply);
      if (wanted !== page) return;
      shown = reply;
      const elsewhere = !shown.boxes.length || shown.span_pages.length > 1;
      const quoted = elsewhere && shown.span_pages.length && `the quote is on page ${pageRanges(shown.span_pages)}`;
      position.textContent = dotted(`Page ${shown.page} of ${shown.pages}`, quoted);
      back.disabled = shown.page === 1;
      on.disabled = shown.page === shown.pages;
      const lost = span && !shown.span_pages.length && callout("caution", "The quote could not be placed on the page");
      fill(sheet, lost, figure);
      for (const frame of [figure, figure.closest(".viewer-body")]) centre(figure.querySelector("rect"), frame);
    });

  show();
  const reading = span && el("blockquote.clamped", { dir: "auto", "aria-label": "As it was read" }, words);
  return [el("div.page-bar", el("div.pager", position, zoom, back, on), reading), sheet];
}

// On a canvas, since the security policy lets no <img> load from data that a script holds.
async function picture({ image, media_type, width, height, boxes, page }) {
  const bytes = Uint8Array.from(atob(image), (character) => character.charCodeAt(0));
  const canvas = el("canvas", { width, height, role: "img", "aria-label": `Page ${page}` });
  canvas.getContext("2d").drawImage(await createImageBitmap(new Blob([bytes], { type: media_type })), 0, 0);
  const marks = boxes.map(({ left, top, right, bottom, unsure }) =>
    svg(
      unsure ? "rect.unsure" : "rect",
      { x: left, y: top, width: right - left, height: bottom - top },
      unsure && svg("title", "OCR was unsure of these words"),
    ),
  );
  return el("figure.sheet", el("div", canvas, svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, marks)));
}
