// Keeps the API key, for this tab or on this device, and asks for one.

import { currentAddress } from "../addresses.js";
import { hint } from "../kit/controls.js";
import { byId } from "../kit/dom.js";

const ITEM = "dossier.key";
const REFUSED = "The service refused that key. Check it and try again.";
const dialog = byId("key-dialog");
const otherTabs = new BroadcastChannel(ITEM);
const ending = new AbortController();

/** A page has one key for its whole life, so that nothing which one key read or typed is left for the next. */
export const key = sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM);
export const keyDropped = ending.signal;

export function askForKey({ refused = false } = {}) {
  if (dialog.open) return;
  hint(byId("key-hint"), refused && REFUSED);
  dialog.showModal();
}

function change(next) {
  localStorage.removeItem(ITEM);
  sessionStorage.clear();
  if (next) (byId("key-remember").checked ? localStorage : sessionStorage).setItem(ITEM, next);
  if (key) otherTabs.postMessage("dropped");
  // A link to an answer or a review gives nothing away, and may be why the key is changed.
  restart({ keepAddress: next && (!key || currentAddress().section !== "library") });
}

function restart({ keepAddress }) {
  ending.abort();
  document.body.replaceChildren();
  if (!keepAddress) history.replaceState(null, "", "#/");
  location.reload();
}

/** Why the key can't be used, if so. */
async function objection(candidate) {
  const headers = { Authorization: `Bearer ${candidate}` };
  const response = await fetch("capabilities", { headers, cache: "no-store" }).catch(() => null);
  if (response?.status === 401) return REFUSED;
  return response?.ok || response?.status === 429 ? null : "The service can't be reached to check that key. Try again.";
}

otherTabs.onmessage = () => {
  sessionStorage.clear();
  restart({ keepAddress: false });
};
byId("key-open").textContent = key ? "Change key" : "Use a key";
byId("key-open").onclick = () => askForKey();
byId("key-cancel").onclick = () => dialog.close();
byId("key-forget").hidden = !key;
byId("key-forget").onclick = () => change(null);
byId("key-form").onsubmit = async (event) => {
  event.preventDefault();
  const candidate = byId("key").value.trim();
  const why = await objection(candidate);
  if (why) hint(byId("key-hint"), why);
  else change(candidate);
};
dialog.onclose = () => byId("key-form")?.reset();
