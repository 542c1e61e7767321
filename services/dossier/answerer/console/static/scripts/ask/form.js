// The question form.

import { hint, optionsOf } from "../kit/controls.js";
import { byId, fill } from "../kit/dom.js";
import { day, dotted } from "../kit/wording.js";
import { known, onRefresh, refresh } from "../service/known.js";
import { chosenScope, scopePicker } from "./scope.js";
import { POLICIES } from "./wording.js";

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
    const obstacle = obstacleTo(request);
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
  byId("as-of").onchange = ({ target }) =>
    (toggle.textContent = dotted("Options", target.value && `as of ${day(target.value)}`));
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

export function submitOnEnter(event) {
  // Enter also confirms a word in a Chinese or Japanese input method.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

export function setAsking(asking) {
  byId("stop").hidden = !asking;
}

function obstacleTo({ query, collections }) {
  if (!query) return "Type a question first.";
  if (!known.capabilities) return "Nothing can be asked until the collections are listed.";
  if (!known.collections.length) return "There is nothing to search yet. Add documents first.";
  return !collections.length && "Tick a collection to search.";
}

function offerPolicies() {
  const offered = (known.capabilities?.policies ?? []).map((name) => [name, POLICIES[name] ?? name]);
  fill(byId("policy"), optionsOf([["", "The service's default"], ...offered], byId("policy").value));
}
