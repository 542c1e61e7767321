// A collection's pairs of documents that may be linked, and the library's note of those that are not settled.

import { go, libraryAddress, linksAddress } from "../addresses.js";
import { attempt, callout, working } from "../kit/callouts.js";
import { emptyState, field, pager, select } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { count } from "../kit/wording.js";
import { collectionPath, getJson, patiently, withQuery } from "../service/api.js";
import { onRefresh } from "../service/known.js";
import { pairCard } from "./pair.js";
import { ModelReading } from "./reading.js";

const PAGE = 25;
const CHOICES = {
  open: "Not settled",
  needs_person: "Need a person",
  unread: "Unread",
  linked: "Linked",
  unrelated: "Unrelated",
  dismissed: "Dismissed",
};
const DOUBT = "Until a pair is settled, answers that rest on its earlier document may show doubt.";

const listPairs = (collection, query, signal) =>
  patiently(() => getJson(withQuery(collectionPath(collection, "pairs"), query), signal));

export function linksView({ id: collection, query }, signal) {
  const state = Object.hasOwn(CHOICES, query.state) ? query.state : "open";
  const [failure, list] = [el("div.stack"), el("div", working("Listing the pairs"))];
  const reading = new ModelReading(collection, signal);
  const cursors = [null];
  let [page, loading] = [null, new AbortController()];

  const pages = pager((step) => {
    if (!page) return;
    if (step > 0) cursors.push(page.next_cursor);
    else cursors.pop();
    load();
  });
  const load = () =>
    attempt(failure, "The pairs can't be listed", async () => {
      loading.abort();
      [page, loading] = [null, new AbortController()];
      const asked = { state, limit: PAGE, cursor: cursors.at(-1) };
      page = await listPairs(collection, asked, loading.signal).catch((problem) => {
        if (problem.name !== "AbortError") fill(list);
        throw problem;
      });
      // The last page's pairs have all been settled.
      if (!page.pairs.length && cursors.length > 1) return cursors.pop() && load();
      const cards = page.pairs.map((pair) => pairCard(collection, pair));
      const none = emptyState(state === "open" ? "Nothing is left to settle" : "No pair is in this state");
      fill(list, cards.length ? el("ul.stack", cards) : none);
      pages.show((cursors.length - 1) * PAGE, cards.length, page.matching);
    });
  onRefresh(load, signal);
  load();

  const onchange = ({ target }) => go(linksAddress(collection, target.value));
  return el(
    "section.stack.narrow-view",
    el(
      "header.view-header",
      el("h1", `Links in ${collection}`),
      reading.button,
      el("a.button.quiet", { href: libraryAddress(collection) }, "Back to the library"),
    ),
    el("p.muted", `Each pair is a later document, and an earlier one that it may change. ${DOUBT}`),
    reading.element,
    failure,
    el("div.list-bar", field("Show", select(CHOICES, state, { onchange })), pages.element),
    list,
  );
}

/** Its `parts` stay in place, so that a run goes on while the library is filtered or reloaded. */
export function openPairsNote(collection, signal) {
  const [note, failure] = [el("div.stack"), el("div.stack")];
  const reading = new ModelReading(collection, signal);
  const reload = () =>
    attempt(failure, "The links can't be listed", async () => {
      const { matching } = await listPairs(collection, { limit: 1 }, signal);
      const title = `${count(matching, "pair")} of documents may need a link`;
      const show = el("a.button", { href: linksAddress(collection) }, "Show them");
      fill(note, matching && callout("info", title, DOUBT, el("div.toolbar", reading.button, show)));
    });
  return { parts: [note, failure, reading.element], reload };
}
