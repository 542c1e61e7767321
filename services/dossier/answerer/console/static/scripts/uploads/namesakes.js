// Decides under which id a file is stored, and asks before it takes another document's place.

import { checkbox } from "../kit/controls.js";
import { prompt } from "../kit/dialogs.js";
import { el } from "../kit/dom.js";
import { dotted, fileName, moment } from "../kit/wording.js";
import { collectionPath, everyPage } from "../service/api.js";

const SKIPPED = "Skipped. The stored one stays.";
const SUFFIX = /(\.[^./]*)?$/;

/** For the files that were added together. */
export class Namesakes {
  #collection;
  #found = new Map();
  #standingChoice;

  constructor(collection) {
    this.#collection = collection;
  }

  /** An `id`, with the `metadata` of the document that it replaces, or why it is `skipped`. */
  async placeFor({ id, file }) {
    const rivals = await this.#rivals(id);
    if (!rivals.length) return { id };
    const digest = await sha256(file);
    const twin = digest && rivals.find((rival) => rival.file_sha256 === digest);
    if (twin) return twin.id === id ? twin : { skipped: `Already stored as ${twin.id}` };
    const { choice, rival = rivals[0] } =
      (rivals.length === 1 && this.#standingChoice) || (await this.#ask(id, rivals));
    if (choice === "skip") return { skipped: SKIPPED };
    return choice === "replace" ? rival : { id: await this.#freeId(id) };
  }

  /** The document with that id, or else those that are the same file with more or less of its path. */
  async #rivals(id) {
    const stored = await this.#named(fileName(id));
    const exact = stored.find((each) => each.id === id);
    if (exact) return [exact];
    const unpacked = /\.zip$/i.test(id) && stored.find((each) => each.id.startsWith(`${id}/`));
    if (unpacked) return [{ id, title: "An archive", parties: [], updated_at: unpacked.updated_at }];
    return stored.filter((each) => each.id.endsWith(`/${id}`) || id.endsWith(`/${each.id}`));
  }

  async #named(name) {
    if (!this.#found.has(name)) {
      const query = { search: [...name].slice(0, 200).join(""), limit: 1000 };
      const listing = everyPage(collectionPath(this.#collection, "documents"), "documents", query);
      const noCollection = (problem) => (problem.status === 404 ? [] : Promise.reject(problem));
      this.#found.set(name, await listing.catch(noCollection));
    }
    return this.#found.get(name);
  }

  async #freeId(id) {
    for (let copy = 1; ; copy++) {
      const candidate = copy === 1 ? id : id.replace(SUFFIX, ` (${copy})$1`);
      if (!(await this.#rivals(candidate)).some((rival) => rival.id === candidate)) return candidate;
    }
  }

  async #ask(id, rivals) {
    const list = el("div.listing", rivals.map(rivalOption));
    const forAll = checkbox("Do the same for the other files that I added with it");
    const action = (label, choice) => ({ label, run: () => choice });
    const choice = await prompt({
      title: `${fileName(id)} is already in ${this.#collection}`,
      body: [
        el("p", "Is this a newer copy, or another document? A replaced file is not kept, but its metadata is."),
        list,
        rivals.length === 1 && forAll,
      ],
      cancel: "Skip",
      actions: [action("Replace", "replace"), action("Keep both", "keep")],
    });
    const answer = { choice: choice ?? "skip" };
    if (forAll.control.checked) this.#standingChoice = answer;
    return { ...answer, rival: rivals[list.querySelector(":checked").value] };
  }
}

const rivalOption = ({ id, title, parties, updated_at }, index) =>
  el(
    "label.check",
    el("input", { type: "radio", name: "rival", value: index, checked: index === 0 }),
    el("span", id, el("small", dotted(title, ...parties.map(({ name }) => name), `added ${moment(updated_at)}`))),
  );

/** Null on plain HTTP, where browsers offer no hashing. */
async function sha256(file) {
  const digest = await crypto.subtle?.digest("SHA-256", await file.arrayBuffer());
  return digest && [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
