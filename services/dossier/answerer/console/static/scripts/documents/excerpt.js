// A document's text around one highlighted span, with its changed clauses and the words that are in doubt.

import { button } from "../kit/controls.js";
import { el } from "../kit/dom.js";
import { changeNote, distinctChanges } from "./changes.js";

// Laying out millions of characters would freeze the page, so the text comes a stretch at a time.
const STRETCH = 40_000;
const DOUBTS = { unsure: "OCR was unsure of these words", pending: "A tracked change that was not accepted" };

/** The service counts code points, and a JavaScript string counts UTF-16 units: an emoji is one of those and two of these. */
export function unitIndexer(text) {
  const pairs = [...text.matchAll(/[\u{10000}-\u{10ffff}]/gu)].map((match, before) => match.index - before);
  return (codePoints) => codePoints + pairs.findLastIndex((at) => at < codePoints) + 1;
}

/** `start` and `end` are string indices. Where they are equal, nothing is highlighted. `open` shows an amendment. */
export function excerpt(stored, start, end, open) {
  const { text } = stored;
  const styled = styler(stored, open);
  const whole = (index) => (text.codePointAt(index - 1) > 0xffff ? index + 1 : index);
  const body = el("div.document-text", end > start && el("mark", styled(start, end)));
  const earlier = button("Show earlier text", showEarlier);
  const later = button("Show later text", showLater);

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

/** Gives the nodes of any stretch of the text. */
function styler({ text, chunks }, open) {
  const index = unitIndexer(text);
  const headings = new Set(chunks.flatMap((chunk) => chunk.section?.split(/ > |; /) ?? []));
  const changes = distinctChanges(...chunks);
  const span = (kind, start, end) => ({ kind, start: index(start), end: index(end) });
  const spans = [
    ...changes.filter((each) => !each.upcoming).map((each) => span("changed", each.target_start, each.target_end)),
    ...Object.keys(DOUBTS).flatMap((kind) =>
      chunks.flatMap((chunk) => chunk[kind]).map((each) => span(kind, each.start, each.end)),
    ),
  ];
  // A note follows the last line of its clause, and so never splits a quote of that clause.
  const notes = changes.map((change) => {
    const lineEnd = text.indexOf("\n", text.slice(0, index(change.target_end)).trimEnd().length);
    return { at: lineEnd < 0 ? text.length : lineEnd + 1, change };
  });

  return (from, to) => {
    const near = spans.filter((each) => each.start < to && from < each.end);
    return text
      .slice(from, to)
      .split(/(?<=\n)/)
      .map((line) => {
        const [start, end] = [from, (from += line.length)];
        const pieces = marked(text, start, end, near);
        const due = notes.filter(({ at }) => start < at && at <= end).map(({ change }) => changeNote(change, open));
        if (headings.has(line.trim())) return [el("strong", pieces), due];
        return [line.startsWith("| ") ? el("span.table-row", pieces) : pieces, due];
      });
  };
}

function marked(text, start, end, spans) {
  const inner = spans.flatMap((each) => [each.start, each.end]).filter((at) => start < at && at < end);
  const cuts = [...new Set([start, ...inner, end])].sort((a, b) => a - b);
  return cuts.slice(1).map((to, position) => {
    const from = cuts[position];
    const kinds = new Set(spans.filter((each) => each.start <= from && to <= each.end).map(({ kind }) => kind));
    const title = [...kinds].map((kind) => DOUBTS[kind]).find(Boolean);
    return kinds.size ? el(["span", ...kinds].join("."), { title }, text.slice(from, to)) : text.slice(from, to);
  });
}
