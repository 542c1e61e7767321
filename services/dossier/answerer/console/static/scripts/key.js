// Keeps the API key, for this tab or on this device, and asks for one.

import { byId } from "./dom.js";

const ITEM = "dossier.key";
const dialog = byId("key-dialog");

export const storedKey = () => sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM);

export function askForKey({ refused = false } = {}) {
  byId("key-refused").hidden = !refused;
  byId("key-forget").hidden = !storedKey();
  if (!dialog.open) dialog.showModal();
}

export function setUpKey(onChange) {
  const label = () => (byId("key-open").textContent = storedKey() ? "Change key" : "Use a key");
  const change = (key) => {
    sessionStorage.removeItem(ITEM);
    localStorage.removeItem(ITEM);
    if (key) (byId("key-remember").checked ? localStorage : sessionStorage).setItem(ITEM, key);
    byId("key").value = "";
    dialog.close();
    label();
    onChange();
  };
  byId("key-open").onclick = () => askForKey();
  byId("key-cancel").onclick = () => dialog.close();
  byId("key-forget").onclick = () => change(null);
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    change(byId("key").value.trim());
  };
  label();
}
