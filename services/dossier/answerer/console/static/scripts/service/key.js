// Keeps the API key, for this tab or on this device, and asks for one.

import { currentAddress } from "../addresses.js";
import { hint } from "../kit/controls.js";
import { byId } from "../kit/dom.js";
import { endSession, session, sessionIsOver } from "../session.js";

const ITEM = "dossier.key";
const REFUSED = "The service refused that key. Check it and try again.";
const dialog = byId("key-dialog");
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
  const nextSession = key ? endSession() : session;
  if (next) (byId("key-remember").checked ? localStorage : sessionStorage).setItem(ITEM, next);
  // A link to an answer or a review gives nothing away, and may be why the key is changed. A search does.
  const link = next && currentAddress().section !== "library" && location.hash.split("?")[0];
  restart(nextSession, key ? link : location.hash);
}

function restart(nextSession, address) {
  if (ending.signal.aborted) return;
  ending.abort();
  document.body.replaceChildren();
  history.replaceState(nextSession, "", address || "#/");
  location.reload();
}

/** Why the key can't be used, if so. */
async function objection(candidate) {
  const headers = { Authorization: `Bearer ${candidate}` };
  const response = await fetch("capabilities", { headers, cache: "no-store" }).catch(() => null);
  if (response?.status === 401) return REFUSED;
  return response?.ok || response?.status === 429 ? null : "The service can't be reached to check that key. Try again.";
}

// Back may bring this page out of the browser's cache, with all that it held.
for (const event of ["storage", "pageshow", "visibilitychange"])
  addEventListener(event, () => sessionIsOver() && restart(null));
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
