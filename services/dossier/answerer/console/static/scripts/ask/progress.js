// What stands in an answer's place while it is written: the stage, the unchecked draft, and then the checked claims.

import { working } from "../kit/callouts.js";
import { tag } from "../kit/controls.js";
import { el, fill } from "../kit/dom.js";
import { dotted, number, sentenceCase } from "../kit/wording.js";
import { claimItem } from "./answer.js";

const STAGES = {
  rewriting: "Working out what to search for",
  queued: "Starting the search",
  writing: "Writing the answer",
  searching: "Searching for what is missing",
  reading: "Reading the documents whole",
  judging: "Checking each claim",
  repairing: "Asking the model to mend the claims that failed",
};

export class Progress {
  #round = 0;
  #claims = el("ol.claims");
  #sentences = el("div");
  #draft = el("div.draft", { hidden: true }, tag("Draft: not yet checked"), this.#sentences);
  #activity = el("div", working("Starting"));
  element = el("section.card", el("h2", "Answer"), this.#claims, this.#draft, this.#activity);

  onEvent(name, data) {
    if (name === "action") {
      fill(this.#activity, working("Searching"));
    } else if (name === "progress") {
      const counted = data.done != null && data.total && `${number(data.done)} of ${number(data.total)}`;
      fill(this.#activity, working(dotted(STAGES[data.stage] ?? sentenceCase(data.stage), counted)));
    } else if (name === "draft") {
      if (data.round > this.#round) fill(this.#sentences);
      this.#round = data.round;
      this.#sentences.append(el("p", { dir: "auto" }, data.text));
    } else if (name === "claim") {
      fill(this.#sentences);
      this.#claims.append(claimItem(data, data.sources));
    }
    this.#draft.hidden = !this.#sentences.hasChildNodes();
  }

  /** What is kept of an answer that ended early. The draft is not, since nothing checked it. */
  checkedSoFar() {
    const heading = el("h2", "Written so far, and not the whole answer");
    return this.#claims.hasChildNodes() && el("section.card", heading, this.#claims);
  }
}
