// Starts a review or runs it again, once the user has seen what that will take.

import { attempt, callout, working } from "../kit/callouts.js";
import { checkbox, factList } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el, fill } from "../kit/dom.js";
import { count, dollars, number } from "../kit/wording.js";
import { Problem, call, pathOf } from "../service/api.js";

/** With an `id`, `body` holds changes to that review. Resolves to the review, or to null where the user backed out. */
export async function confirmRun(body, id) {
  const estimated = (request) => call("POST", pathOf("reviews", id, "estimate"), request);
  const first = await estimated(body);
  if (!id && !first.documents) throw new Problem({ detail: "There is no document where you chose. Choose others." });
  const figures = el("div.stack", { "aria-live": "polite" }, estimateInWords(first));
  // Only what has been estimated is run.
  let request = body;
  const reconsider = ({ target }) =>
    attempt(figures, "It could not be estimated", async () => {
      const wanted = { ...body, reread_doubtful: target.checked };
      request = null;
      fill(figures, working("Estimating"));
      const estimate = await estimated(wanted);
      if (wanted.reread_doubtful !== target.checked) return;
      request = wanted;
      fill(figures, estimateInWords(estimate));
    });
  const run = () => {
    if (!request) throw new Problem({ detail: "There is no estimate yet." });
    return call("POST", pathOf("reviews", id, id && "run"), request);
  };
  return prompt({
    title: id ? "Run this review again?" : "Start this review?",
    body: [
      figures,
      id && checkbox("Also read doubtful cells again", { onchange: reconsider }),
      el(
        "p.muted",
        id ? "Only what is new, changed or failed is read, and corrections stay. " : "It runs on if you leave. ",
        "A model that thinks first uses more tokens.",
      ),
    ],
    actions: [{ label: id ? "Run" : "Start", run }],
  });
}

function estimateInWords({ documents, rows, rows_to_read, input_tokens, output_tokens, cost_usd, max_total_tokens }) {
  const tokens = input_tokens + output_tokens;
  const ceiling = `A run stops at ${count(max_total_tokens, "token")}. Running it again goes on from there.`;
  return [
    factList({
      Documents: number(documents),
      "Rows to read": `${number(rows_to_read)} of ${number(rows)}`,
      Tokens: `about ${number(tokens)}`,
      Cost: cost_usd != null && `about ${dollars(cost_usd)}`,
    }),
    tokens > max_total_tokens && callout("caution", "This takes more than one run", ceiling),
  ];
}
