// Boxed messages: statuses, warnings and errors.

import { button } from "./controls.js";
import { el, fill, svg } from "./dom.js";
import { plainly, titleOf } from "./messages.js";
import { dotted } from "./wording.js";

const MARKS = {
  good: "M6 10.4l2.7 2.7L14 7.5",
  bad: "M7 7l6 6M13 7l-6 6",
  caution: "M10 5.8v5M10 14v.2",
  info: "M10 6v.2M10 9.2v5",
};

/** Each tone has a shape too, so that colour is never the only sign. */
export function icon(tone, label) {
  const naming = label ? { role: "img", "aria-label": label } : { "aria-hidden": "true" };
  return svg(
    `svg.icon.${tone}`,
    { viewBox: "0 0 20 20", ...naming },
    label && svg("title", label),
    svg("circle", { cx: 10, cy: 10, r: 9 }),
    svg("path", { d: MARKS[tone] }),
  );
}

export function callout(tone, title, text, ...more) {
  return el(`div.callout.${tone}`, icon(tone), el("div", el("strong", title), text && el("p", text), more));
}

export const warningCallout = (notice) => callout("caution", titleOf(notice), plainly(notice), original(notice));

export function problemCallout(title, problem, retry) {
  const reference = dotted(problem.code, problem.request_id && `request ${problem.request_id}`);
  const box = callout(
    "bad",
    title,
    plainly(problem),
    original(problem),
    reference && el("p.reference", reference),
    retry && button("Try again", () => retry()),
  );
  box.role = "alert";
  return box;
}

const original = (notice) =>
  ![notice.message, notice.message?.replaceAll("`", "")].includes(plainly(notice)) &&
  el("details.more", el("summary", "For whoever runs this service"), el("p.reference", notice.message));

export const working = (text) => el("p.working", el("span.spinner"), text);

/** Run `work`. If it fails, `slot` says so under `title` and offers to run it again. */
export async function attempt(slot, title, work) {
  fill(slot);
  try {
    await work();
  } catch (problem) {
    if (problem.name === "AbortError") return;
    // A fault of this page, which trying again would not mend.
    if (!("detail" in problem)) throw problem;
    fill(
      slot,
      problemCallout(title, problem, () => attempt(slot, title, work)),
    );
  }
}
