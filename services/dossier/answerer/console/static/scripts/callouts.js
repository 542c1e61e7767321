// Boxed messages: statuses, warnings and errors.

import { el, svg } from "./dom.js";
import { dotted, sentenceCase } from "./wording.js";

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

export const warningCallout = ({ code, message }) => callout("caution", sentenceCase(code), message);

export function problemCallout(title, problem, ...more) {
  const reference = dotted(problem.code, problem.request_id && `request ${problem.request_id}`);
  const box = callout("bad", title, problem.message, reference && el("p.reference", reference), more);
  box.role = "alert";
  return box;
}

export const working = (text) => el("p.working", el("span.spinner"), text);
