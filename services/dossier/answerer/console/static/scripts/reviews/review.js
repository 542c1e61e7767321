// One review: its progress, what can be done with it, and a page of its grid, which fills as it runs.

import { go, reviewAddress } from "../addresses.js";
import { attempt, callout, problemCallout, working } from "../kit/callouts.js";
import { button, emptyState, pager } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el, fill } from "../kit/dom.js";
import { plainly } from "../kit/messages.js";
import { saveFile } from "../kit/save.js";
import { dotted, scopeInWords } from "../kit/wording.js";
import { call, getBlob, getJson, pathOf, patiently, pause, withQuery } from "../service/api.js";
import { onRefresh } from "../service/known.js";
import { openCell } from "./cell.js";
import { rowFilters } from "./filters.js";
import { Grid } from "./grid.js";
import { savePlaybook } from "./playbook.js";
import { confirmRun } from "./starting.js";
import { changesInWords, costInWords, progressInWords, stateTag } from "./wording.js";

const PAGE = 100;
const [POLL_S, RETRY_S] = [1.5, 5];

export const reviewView = ({ id }, signal) => new ReviewView(id, signal).element;

class ReviewView {
  #id;
  #left;
  #review;
  #shape;
  #filters;
  #grid;
  #offset = 0;
  #order = {};
  #watching = new AbortController();
  #title = el("div.titled");
  #actions = el("div.toolbar");
  #standing = el("div.stack");
  #trouble = el("div.stack", working("Opening the review"));
  #failure = el("div.stack");
  #body = el("div.stack");
  #empty = el("div.stack");
  #pager = pager((step) => this.#watch(Math.max(0, this.#offset + step * PAGE)));
  element = el(
    "section.stack.review",
    el("header.view-header", this.#title, this.#actions),
    this.#standing,
    this.#trouble,
    this.#failure,
    this.#body,
    this.#empty,
  );

  constructor(id, signal) {
    this.#id = id;
    this.#left = signal;
    // A document may have changed while the reader was elsewhere.
    addEventListener("focus", () => this.#watch(), { signal });
    onRefresh(() => this.#watch(), signal);
    this.#watch();
  }

  #path(action) {
    return pathOf("reviews", this.#id, action);
  }

  /** Load a page, and again for as long as the review runs or the service is away. */
  async #watch(offset = this.#offset) {
    this.#watching.abort();
    this.#watching = new AbortController();
    const signal = AbortSignal.any([this.#left, this.#watching.signal]);
    const query = { ...this.#filters?.read(), ...this.#order, limit: PAGE, cursor: offset };
    while (!signal.aborted) {
      try {
        const review = await patiently(() => getJson(withQuery(this.#path(), query), signal));
        // Under a filter, a correction can take away the last page.
        if (offset && !review.rows.length) return this.#watch(0);
        this.#offset = offset;
        this.#show(review);
        if (review.state !== "running") return;
        await pause(POLL_S);
      } catch (problem) {
        if (signal.aborted) return;
        if (!("detail" in problem)) throw problem;
        fill(
          this.#trouble,
          problemCallout("The review can't be loaded", problem, () => this.#watch(offset)),
        );
        if (problem.status < 500) return;
        await pause(RETRY_S);
      }
    }
  }

  #show(review) {
    const { state, progress, request } = review;
    fill(this.#trouble);
    if (state !== this.#review?.state) this.#showActions(review);
    if (JSON.stringify(request) !== this.#shape) this.#build(request);
    this.#review = review;
    fill(this.#title, el("h1", { dir: "auto" }, review.name), stateTag(review));
    const changed = state !== "running" && changesInWords(review);
    fill(
      this.#standing,
      el("p.muted", dotted(scopeInWords(request), progressInWords(progress), costInWords(review.usage), review.model)),
      state === "running" &&
        el("progress", {
          value: progress.total ? progress.done : null,
          max: progress.total,
          "aria-label": "Rows read",
        }),
      review.detail && callout("caution", "It did not finish", plainly({ message: review.detail })),
      changed && callout("caution", "This review may be out of date", `${changed} Run it again to read them.`),
    );
    this.#grid.show(review.rows, state === "running");
    const none = progress.total
      ? emptyState("No row matches", "Try another filter.")
      : working("Listing the documents");
    fill(this.#empty, !review.rows.length && (progress.total || state === "running") && none);
    this.#pager.show(this.#offset, review.rows.length, review.matching);
  }

  #build(request) {
    this.#shape = JSON.stringify(request);
    this.#filters = rowFilters(request, () => this.#watch(0));
    const onSort = (order) => {
      this.#order = order;
      this.#watch(0);
    };
    const onOpen = (key, column) => openCell(this.#review, key, column, this.#grid, () => this.#watch());
    this.#grid = new Grid(request, onSort, onOpen);
    fill(this.#body, el("div.list-bar", this.#filters.element, this.#pager.element), this.#grid.element);
  }

  #showActions({ state, may_change, name }) {
    const action = (label, failed, work, kind) => button(label, () => attempt(this.#failure, failed, work), kind);
    const andReload = (work) => async () => (await work()) && this.#watch();
    const download = (format) => async () =>
      saveFile(await getBlob(withQuery(this.#path("export"), { format })), `${name}.${format}`);
    const hadFocus = this.#actions.contains(document.activeElement);
    fill(
      this.#actions,
      may_change &&
        (state === "running"
          ? action(
              "Stop",
              "It was not stopped",
              andReload(() => call("POST", this.#path("stop"))),
            )
          : [
              action(
                "Run again",
                "It was not started",
                andReload(() => confirmRun({}, this.#id)),
              ),
              el("a.button", { href: reviewAddress(this.#id, "edit") }, "Change columns"),
            ]),
      action("Export to Excel", "It was not exported", download("xlsx")),
      action("CSV", "It was not exported", download("csv"), "quiet"),
      button("Save playbook", () => savePlaybook(this.#review.request, name), "quiet"),
      may_change && button("Delete", () => this.#delete(name), "quiet.danger"),
    );
    if (hadFocus) this.#actions.firstChild.focus();
  }

  async #delete(name) {
    const deleted = await prompt({
      title: `Delete the review ${name}?`,
      body: el("p", "Its rows and corrections will be gone for good. The documents stay."),
      actions: [{ label: "Delete", kind: "danger", run: () => call("DELETE", this.#path()) }],
    });
    if (deleted) go(reviewAddress());
  }
}
