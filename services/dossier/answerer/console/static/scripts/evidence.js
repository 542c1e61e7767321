// The quotes that an answer cites, and the passages that the search returned.

import { el } from "./dom.js";
import { openDocument } from "./viewer.js";
import { documentName, dotted, number, place } from "./wording.js";

/** A chunk's or citation's document and place, as a button that opens it there. */
export function documentButton(ref) {
  return el(
    "button.document-link",
    { type: "button", title: dotted(ref.document_id, place(ref)), onclick: () => openDocument(ref) },
    el("strong", documentName(ref)),
    " ",
    el("span", place(ref)),
  );
}

export function sourceItem(citation, words = citation.quote) {
  return el(
    "li",
    el("span.marker", String(citation.number)),
    el("div", documentButton(citation), el("blockquote", { dir: "auto" }, words)),
  );
}

export const sourceList = (citations) =>
  el(
    "ol.sources",
    citations.map((citation) => sourceItem(citation)),
  );

export function sourcesCard(citations) {
  return el("section.card", el("h2", "Cited quotes"), sourceList(citations));
}

export function passagesCard(results, { open }) {
  return el(
    "details.card",
    { open },
    el("summary", el("h2", "Passages that the search returned"), el("span.muted", number(results.length))),
    el("ol.passages", results.map(passage)),
  );
}

function passage(result) {
  return el(
    "li",
    el(
      "div.chunk",
      documentButton(result),
      result.selected
        ? el("span.tag.good", "selected")
        : el(
            "span.tag",
            { title: "The search saw it and did not select it. It was added to fill the list." },
            "filled in",
          ),
    ),
    result.justification && el("p.muted", result.justification),
    result.text && el("blockquote.clamped", { dir: "auto" }, result.text),
  );
}
