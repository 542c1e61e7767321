// The question form.

import { chosenCollections } from "./collections.js";
import { byId } from "./dom.js";

const form = byId("ask");
const question = byId("question");

export function setUpAsk({ onAsk, onStop }) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const request = {
      query: question.value.trim(),
      collections: chosenCollections(),
      instructions: byId("instructions").value.trim() || null,
      policy: byId("policy").value || null,
      top_k: Number(byId("top-k").value),
    };
    if (!request.query) return hint("Type a question first.");
    if (!request.collections.length) return hint("Choose a collection to search, or add documents to make one.");
    hint("");
    onAsk(request);
  };
  question.onkeydown = (event) => {
    // Enter also confirms a word in a Chinese or Japanese input method.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  byId("stop").onclick = () => {
    onStop();
    question.focus();
  };
  byId("options-toggle").onclick = ({ target }) => {
    byId("options").hidden = !byId("options").hidden;
    target.ariaExpanded = !byId("options").hidden;
  };
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
    event.preventDefault();
    question.select();
  });
}

export function setAsking(asking) {
  byId("stop").hidden = !asking;
}

function hint(text) {
  byId("ask-hint").textContent = text;
  byId("ask-hint").hidden = !text;
}
