// The list of past traces, and the address of each.

import { getJson } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { dotted, moment } from "./wording.js";

const PREFIX = "#/traces/";
const list = byId("recent");
const more = byId("recent-more");

export const traceLink = (id) => PREFIX + id;
export const linkedTrace = () => (location.hash.startsWith(PREFIX) ? location.hash.slice(PREFIX.length) : null);

/** Show the newest page, or with a cursor add an older one. */
export async function loadRecent(cursor) {
  const query = new URLSearchParams({ limit: 12, ...(cursor && { cursor }) });
  const page = await getJson(`traces?${query}`).catch(() => null);
  fill(list, cursor && [...list.children], page?.traces.map(row));
  byId("recent-note").textContent = page ? "Questions that you ask are kept here." : "Not available";
  byId("recent-note").hidden = Boolean(page && list.children.length);
  more.hidden = !page?.next_cursor;
  more.onclick = () => {
    more.onclick = null;
    loadRecent(page.next_cursor);
  };
  markOpenTrace();
}

export function markOpenTrace() {
  for (const link of list.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
}

function row(trace) {
  return el(
    "li",
    el(
      "a",
      { href: traceLink(trace.id) },
      trace.erased ? el("em.muted", "Erased question") : el("span", { dir: "auto" }, trace.query),
      el("small", dotted(moment(trace.created_at), trace.collections.join(", "))),
    ),
  );
}
