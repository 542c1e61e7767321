// What a reader can do with an answer: copy, print, share and mark it.

import { traceAddress } from "../addresses.js";
import { attempt } from "../kit/callouts.js";
import { button, field, textInput } from "../kit/controls.js";
import { copy, prompt } from "../kit/dialogs.js";
import { el, fill } from "../kit/dom.js";
import { dotted, moment } from "../kit/wording.js";
import { call, getJson, pathOf } from "../service/api.js";
import { known } from "../service/known.js";
import { asText } from "./text.js";

const NOTE_CHARACTERS = 2_000;

/** Sharing and marking need the `trace`, which comes a moment after the answer. */
export function answerActions(request, answer, trace) {
  const said = el("span.muted", { role: "status" });
  const failure = el("div.stack");
  const marks = el("ul.marks");
  const copyAnswer = async () => (said.textContent = (await copy(asText(request, answer))) ? "Copied" : "");
  const change = async (dialog) => {
    if (!(await dialog(trace))) return;
    await attempt(failure, "The answer's record can't be loaded again", async () => {
      trace = await getJson(pathOf("traces", trace.id));
      show();
    });
  };
  const sharer = trace?.collections.length && button("Share", () => change(share), "quiet");
  const markers = ["right", "wrong"].map((verdict) =>
    button(`Mark ${verdict}`, () => change(() => mark(trace, verdict)), "quiet", { value: verdict }),
  );
  const show = () => {
    if (sharer) sharer.textContent = trace.shared ? "Shared" : "Share";
    for (const marker of markers) marker.ariaPressed = ownMark(trace)?.verdict === marker.value;
    fill(marks, trace.marks.map(markItem));
  };
  if (trace) show();
  const bar = el(
    "div.answer-actions",
    button("Copy", copyAnswer, "quiet"),
    button("Print", () => print(), "quiet"),
    sharer,
    said,
    trace && el("div", markers),
  );
  return [bar, failure, marks];
}

function share(trace) {
  const link = new URL(traceAddress(trace.id), location).href;
  const path = pathOf("traces", trace.id, "share");
  const readers = `Whoever has the link and a key that can read ${trace.collections.join(" and ")}`;
  const shareAndCopy = async () => {
    if (!trace.shared) await call("POST", path);
    copy(link);
  };
  return prompt({
    title: trace.shared ? "This answer is shared" : "Share this answer",
    body: [
      el("p.muted", `${readers} ${trace.shared ? "can" : "will be able to"} open the question, answer and search.`),
      field("Link", textInput(link, { readonly: true, onfocus: ({ target }) => target.select() })),
    ],
    actions: [
      trace.shared && { label: "Stop sharing", run: () => call("DELETE", path) },
      { label: trace.shared ? "Copy link" : "Share and copy link", run: shareAndCopy },
    ].filter(Boolean),
  });
}

const ownMark = (trace) => trace.marks.find(({ by }) => by === known.capabilities.key_name);

function mark(trace, verdict) {
  const own = ownMark(trace);
  const note = textInput(own?.note, { maxlength: NOTE_CHARACTERS });
  const right = textInput(own?.answer, { maxlength: NOTE_CHARACTERS });
  const send = (body) => call("POST", pathOf("traces", trace.id, "marks"), body);
  const save = () => send({ verdict, note: note.value.trim() || null, answer: right.value.trim() || null });
  return prompt({
    title: `Mark this answer ${verdict}`,
    body: [
      el("p.muted", "Marked answers can be downloaded as tests of this service."),
      field("Note (optional)", note),
      field("The right answer, in a few words (optional)", right),
    ],
    actions: [
      own && { label: "Remove my mark", run: () => send({ verdict: null }) },
      { label: "Save", run: save },
    ].filter(Boolean),
  });
}

const markItem = ({ verdict, by, at, note, answer }) =>
  el(
    "li.muted",
    el("strong", `Marked ${verdict}${by ? ` by ${by}` : ""}`),
    ` · ${dotted(moment(at), note, answer && `The right answer: ${answer}`)}`,
  );
