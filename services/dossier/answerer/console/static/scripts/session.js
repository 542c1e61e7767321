// A session lasts until a key is changed or forgotten, in any tab. Nothing of one session is shown in the next.
//
// Its id is stored, since a message would not reach a tab that is on another page, asleep or closed.

const ITEM = "dossier.session";
const stored = () => localStorage.getItem(ITEM) ?? "first";

export const session = stored();
export const sessionIsOver = () => stored() !== session;

/** Gives the id of the next one. This tab's storage may be filled for it at once. */
export function endSession() {
  const next = crypto.getRandomValues(new Uint32Array(2)).join("-");
  localStorage.setItem(ITEM, next);
  clearTab(next);
  return next;
}

function clearTab(id) {
  sessionStorage.clear();
  sessionStorage.setItem(ITEM, id);
}

if (sessionStorage.getItem(ITEM) !== session) clearTab(session);
