// A document's text around one highlighted span.

import { el } from "./dom.js";

// Laying out millions of characters would freeze the page, so the text comes a stretch at a time.
const STRETCH = 40_000;

/** The service counts code points, and a JavaScript string counts UTF-16 units: an emoji is one of those and two of these. */
export function unitIndex(text, codePoints) {
  let index = 0;
  for (let seen = 0; seen < codePoints && index < text.length; seen++)
    index += text.codePointAt(index) > 0xffff ? 2 : 1;
  return index;
}

/** `start` and `end` are string indices. Where they are equal, nothing is highlighted. */
export function excerpt({ text, chunks }, start, end) {
  const headings = new Set(chunks.flatMap((chunk) => chunk.section?.split(/ > |; /) ?? []));
  const styled = (from, to) =>
    text
      .slice(from, to)
      .split(/(?<=\n)/)
      .map((line) => styledLine(line, headings));
  const whole = (index) => (text.codePointAt(index - 1) > 0xffff ? index + 1 : index);
  const body = el("div.document-text", end > start && el("mark", text.slice(start, end)));
  const earlier = el("button.button", { type: "button", onclick: showEarlier }, "Show earlier text");
  const later = el("button.button", { type: "button", onclick: showLater }, "Show later text");

  function showEarlier() {
    const from = whole(Math.max(0, start - STRETCH));
    body.prepend(el("span", styled(from, start)));
    start = from;
    earlier.hidden = start === 0;
  }

  function showLater() {
    const to = whole(Math.min(text.length, end + STRETCH));
    body.append(el("span", styled(end, to)));
    end = to;
    later.hidden = end === text.length;
  }

  showEarlier();
  showLater();
  return [earlier, body, later];
}

function styledLine(line, headings) {
  if (headings.has(line.trim())) return el("strong", line);
  return line.startsWith("| ") ? el("span.table-row", line) : line;
}
