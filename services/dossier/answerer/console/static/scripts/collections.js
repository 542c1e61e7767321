// The collections that the key may read, and which of them the next question searches.

import { getJson } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { count, number } from "./wording.js";

const list = byId("collections");

// Files go where the user searches. This sets the field's default, so a name that the user typed stays.
const aimUploads = () => (byId("upload-collection").defaultValue = chosenCollections()[0] ?? "default");
list.onchange = aimUploads;

export const chosenCollections = () => [...list.querySelectorAll("input:checked")].map((box) => box.value);

/** List them again, keeping the choice and adding `also` to it. Throws a Problem. */
export async function loadCollections(also) {
  let collections;
  try {
    ({ collections } = await getJson("collections"));
  } catch (problem) {
    fill(list, el("span.muted", "Not available"));
    throw problem;
  }
  const chosen = [...chosenCollections(), also];
  const names = collections.map(({ name }) => name);
  // Searching everything by default could mix one client's contracts into an answer about another's.
  if (!names.some((name) => chosen.includes(name))) chosen.push(names.includes("default") ? "default" : names[0]);

  const chips = collections.map(({ name, documents }) =>
    el(
      "label.chip",
      { title: count(documents, "document") },
      el("input", { type: "checkbox", value: name, checked: chosen.includes(name) }),
      name,
      el("small", number(documents)),
    ),
  );
  fill(list, chips.length ? chips : el("span.muted", "No collections yet. Add documents to make one."));
  aimUploads();
  fill(
    byId("collection-names"),
    names.map((value) => el("option", { value })),
  );
}
