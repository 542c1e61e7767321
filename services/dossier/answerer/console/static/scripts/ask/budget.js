// A plot of the tokens in the search model's context after each turn, against its soft and hard budget.

import { el, svg } from "../kit/dom.js";
import { number } from "../kit/wording.js";

const [WIDTH, HEIGHT] = [350, 124];
const [LEFT, RIGHT, TOP, BOTTOM] = [0, 272, 14, 104];
const MOST_TICKS = 10;

/** `points` are token budgets, each with its `rollout` and `turn`. */
export function budgetPlot(points) {
  const { soft, hard } = points.at(-1);
  const peak = Math.max(...points.map((point) => point.used));
  const turns = Math.max(3, ...points.map((point) => point.turn));
  const x = (turn) => LEFT + ((turn - 0.5) / turns) * (RIGHT - LEFT);
  const y = (tokens) => BOTTOM - (tokens / Math.max(hard, peak)) * (BOTTOM - TOP);

  const level = (name, tokens, labelOffset) =>
    svg(
      `g.level.${name}`,
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(tokens), y2: y(tokens) }),
      svg("text", { x: RIGHT + 6, y: y(tokens) + labelOffset }, `${name} ${number(tokens)}`),
    );
  const series = (own) =>
    svg(
      "g.series",
      svg("polyline", { points: own.map(({ turn, used }) => `${x(turn)},${y(used)}`).join(" ") }),
      own.map(({ turn, used }) =>
        svg("circle", { cx: x(turn), cy: y(used), r: 3.5 }, svg("title", `Turn ${turn}: ${number(used)} tokens`)),
      ),
    );
  const rollouts = [...new Set(points.map((point) => point.rollout))];
  const step = Math.ceil(turns / MOST_TICKS);
  const ticks = Array.from({ length: Math.ceil(turns / step) }, (_, index) => 1 + index * step);
  const description =
    `Tokens after each turn: ${points.map((point) => number(point.used)).join("; ")}. ` +
    `Soft budget ${number(soft)}, hard budget ${number(hard)}.`;

  return el(
    "figure.budget",
    el("figcaption", el("span", "Tokens in context"), el("span", `peak ${number(peak)}`)),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": description },
      svg("line.axis", { x1: LEFT, x2: RIGHT, y1: BOTTOM, y2: BOTTOM }),
      ticks.map((turn) => svg("text.tick", { x: x(turn), y: HEIGHT - 6 }, String(turn))),
      svg("text", { x: RIGHT + 6, y: HEIGHT - 6 }, "turn"),
      // One label sits above its line and one below, so that close budgets don't overprint.
      level("hard", hard, 0),
      level("soft", soft, 9),
      rollouts.map((rollout) => series(points.filter((point) => point.rollout === rollout))),
    ),
  );
}
