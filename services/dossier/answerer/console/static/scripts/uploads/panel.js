// Uploads chosen or dropped files one at a time.

import { currentAddress } from "../addresses.js";
import { chosenScope, followUpload, onScopeChange } from "../ask/scope.js";
import { button, hint } from "../kit/controls.js";
import { byId, el, fill } from "../kit/dom.js";
import { collectionPath, patiently, stream } from "../service/api.js";
import { keyDropped } from "../service/key.js";
import { collectionNames, known, mayWrite, onRefresh, refresh } from "../service/known.js";
import { acceptDrops } from "./dropping.js";
import { Namesakes } from "./namesakes.js";
import { Report, unfinished } from "./report.js";

const COLLECTION_NAME = /^[A-Za-z0-9][\w.-]{0,127}$/;
const target = byId("upload-collection");
let queue = Promise.resolve();

onRefresh(() => {
  byId("upload").hidden = !mayWrite();
  byId("files").accept = known.capabilities?.suffixes.join(",") ?? "";
  const options = collectionNames().map((value) => el("option", { value }));
  fill(byId("collection-names"), options);
});
onScopeChange(aim);
addEventListener("hashchange", aim);
addEventListener("beforeunload", (event) => unfinished() && event.preventDefault(), { signal: keyDropped });
acceptDrops(() => byId("upload").checkVisibility(), add);
byId("files").onchange = ({ target }) => {
  add([...target.files].map((file) => ({ id: file.name, file })));
  target.value = ""; // Or choosing the same file again would do nothing.
};

// Files go where the user looks. This sets the field's default, so a name that the user typed stays.
function aim() {
  const { section, id } = currentAddress();
  const withinReach = known.capabilities?.collections[0]?.replace("*", "default");
  target.defaultValue = (section === "library" && id) || (chosenScope().collections[0] ?? withinReach ?? "default");
}

function add(files) {
  const collection = target.value.trim();
  hint(byId("upload-hint"), !COLLECTION_NAME.test(collection) && usableName(collection, files));
  if (COLLECTION_NAME.test(collection)) {
    const namesakes = new Namesakes(collection);
    for (const each of files) enqueue(collection, each, namesakes, new Report(each.id));
  }
  byId("upload").scrollIntoView({ block: "nearest" });
}

function usableName(typed, files) {
  const words = typed
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .match(/[A-Za-z0-9][\w.-]*/g);
  const name = words?.join("-").slice(0, 128) ?? "default";
  const accept = () => {
    target.value = name;
    add(files);
  };
  return [
    "A collection's name has only letters, digits, dots, dashes and underscores.",
    button(`Add to ${name}`, accept),
  ];
}

function enqueue(collection, each, namesakes, report) {
  report.working("Waiting");
  queue = queue.then(async () => {
    try {
      const place = await namesakes.placeFor(each);
      if (place.skipped) report.skipped(place.skipped);
      else report.stored(place.id, await upload(collection, each.file, place, report));
      if (!place.skipped) followUpload(collection);
    } catch (problem) {
      report.failed(problem, () => enqueue(collection, each, new Namesakes(collection), report));
    }
    if (!unfinished() || !collectionNames().includes(collection)) refresh();
  });
}

function upload(collection, file, { id, metadata, sent_metadata }, report) {
  const form = new FormData();
  form.set("file", file);
  form.set("id", id);
  // Its folder is often all that says whose contract a file is, and the retriever indexes it with the title.
  const folder = id.includes("/") && !/\.zip$/i.test(id) && { folder: id.slice(0, id.lastIndexOf("/")) };
  form.set("metadata", JSON.stringify(sent_metadata ?? metadata ?? { ...folder }));
  const send = () => {
    report.working("Uploading");
    return stream(`${collectionPath(collection, "files")}?stream=true`, form, (_, event) => report.progress(event));
  };
  return patiently(send, (seconds) => report.working(`The service is busy. Trying again in ${seconds} s`));
}
