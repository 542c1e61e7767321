// What an auditor needs to repeat or file a run: its filters, models, cost and ids.

import { el } from "./dom.js";
import { saveFile } from "./save.js";
import { count, dotted, number, seconds } from "./wording.js";

export function recordCard(trace) {
  const { request, usage, answer } = trace;
  const tokens = (input, output) => `${number(input)} tokens in, ${number(output)} out`;
  const facts = {
    Trace: trace.id,
    Request: trace.request_id,
    Filter: request.where && JSON.stringify(request.where),
    "Limited to":
      request.document_ids && dotted(count(request.document_ids.length, "document"), request.document_ids.join(", ")),
    "Search model": trace.model && dotted(trace.model, tokens(usage.prompt_tokens, usage.completion_tokens)),
    "Prompt version": trace.prompt_version,
    Embedder: trace.embedder,
    Reranker: trace.reranker,
    "Answer model":
      answer?.model &&
      dotted(
        answer.model,
        tokens(answer.usage.input_tokens, answer.usage.output_tokens),
        seconds(answer.usage.seconds),
        answer.usage.cost_usd != null && `$${answer.usage.cost_usd.toFixed(4)}`,
      ),
  };
  const download = () =>
    saveFile(new Blob([JSON.stringify(trace, null, 2)], { type: "application/json" }), `trace-${trace.id}.json`);
  return el(
    "details.card.record",
    el("summary", el("h2", "Record")),
    el(
      "dl",
      Object.entries(facts).map(([name, value]) => value && [el("dt", name), el("dd", value)]),
    ),
    el("p.muted", "The address of this page opens this trace again."),
    el("button.button", { type: "button", onclick: download }, "Download as JSON"),
  );
}
