// The question form.

import { hint, optionsOf } from "../kit/controls.js";
import { byId, fill } from "../kit/dom.js";
import { day, dotted, number } from "../kit/wording.js";
import { known, onRefresh, refresh } from "../service/known.js";
import { chosenScope, scopePicker } from "./scope.js";
import { POLICIES } from "./wording.js";

const MOST_CHARACTERS = 8_000;

const form = byId("ask");
const question = byId("question");
const toggle = byId("options-toggle");

export function setUpForm({ onAsk, onStop }) {
  byId("ask-bar").prepend(scopePicker("Search in"));
  onRefresh(offerPolicies);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (known.problem) await refresh();
    const request = { query: question.value.trim(), ...chosenScope(), ...options() };
    const obstacle = typingFault(request) || obstacleTo(request);
    hint(byId("ask-hint"), obstacle);
    if (!obstacle) onAsk(request);
  };
  question.onkeydown = submitOnEnter;
  byId("stop").onclick = () => {
    onStop();
    question.focus();
  };
  toggle.onclick = () => {
    byId("options").hidden = !byId("options").hidden;
    toggle.ariaExpanded = !byId("options").hidden;
  };
  // A date changes every answer, so it stays in sight when the options are closed.
  onOptionsChange(() => {
    const { as_of } = options();
    toggle.textContent = dotted("Options", as_of && `as of ${day(as_of)}`);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    (document.querySelector("#view input[type=search]") ?? question).select();
  });
}

export const options = () => ({
  as_of: byId("as-of").value || null,
  instructions: byId("instructions").value.trim() || null,
  policy: byId("policy").value || null,
  top_k: Number(byId("top-k").value),
  deadline_s: Number(byId("deadline").value),
});

export const onOptionsChange = (listener, signal) => byId("options").addEventListener("input", listener, { signal });

/** Why a question can't be sent as it is typed, if so. */
export function typingFault({ query, instructions }) {
  // A half-typed date has no value, and today's terms would be given in its place.
  if (!byId("as-of").validity.valid) return "Complete the date under Options, or clear it.";
  const tooLong = (text, subject) => {
    const { length } = [...(text ?? "")];
    const limit = `${number(length)} characters, and the limit is ${number(MOST_CHARACTERS)}`;
    return length > MOST_CHARACTERS && `${subject} too long: ${limit}. A long text can be added as a document.`;
  };
  if (!query) return "Type a question first.";
  return tooLong(query, "The question is") || tooLong(instructions, "The instructions are");
}

export function submitOnEnter(event) {
  // Enter also confirms a word in a Chinese or Japanese input method.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

export function setAsking(asking) {
  byId("stop").hidden = !asking;
}

function obstacleTo({ collections }) {
  if (!known.capabilities) return "Nothing can be asked until the collections are listed.";
  if (!known.collections.length) return "There is nothing to search yet. Add documents first.";
  return !collections.length && "Tick a collection to search.";
}

function offerPolicies() {
  const offered = (known.capabilities?.policies ?? []).map((name) => [name, POLICIES[name] ?? name]);
  fill(byId("policy"), optionsOf([["", "The service's default"], ...offered], byId("policy").value));
}
