// Uploads chosen or dropped files one at a time, and reports on each.

import { collectionPath, stream } from "./api.js";
import { icon } from "./callouts.js";
import { byId, el, fill } from "./dom.js";
import { count, dotted, sentenceCase } from "./wording.js";

const OUTCOMES = { created: "Added", replaced: "Replaced the earlier version", unchanged: "Unchanged" };

export function setUpUploads(onStored) {
  let queue = Promise.resolve();
  const add = (files) => {
    const target = byId("upload-collection");
    if (!target.reportValidity()) return;
    const collection = target.value;
    for (const { id, file } of files) {
      const report = addRow(id);
      queue = queue.then(async () => (await upload(collection, id, file, report)) && onStored(collection));
    }
    byId("uploads").scrollIntoView({ block: "nearest" });
  };

  byId("files").onchange = ({ target }) => {
    add([...target.files].map((file) => ({ id: file.name, file })));
    target.value = ""; // Or choosing the same file again would do nothing.
  };
  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  };
  document.ondragleave = () => document.body.classList.remove("dragging");
  document.ondrop = async (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    document.body.classList.remove("dragging");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    add((await Promise.all(items.map(droppedFiles))).flat());
  };
}

async function upload(collection, id, file, report) {
  const form = new FormData();
  form.set("file", file);
  form.set("id", id);
  // Its folder is often all that says whose contract a file is, and the retriever indexes it with the title.
  if (id.includes("/")) form.set("metadata", JSON.stringify({ folder: id.slice(0, id.lastIndexOf("/")) }));
  const progress = (_, { stage, done, total }) =>
    report(el("span.spinner"), dotted(sentenceCase(stage), total && `${done ?? 0} of ${total}`));
  try {
    report(el("span.spinner"), "Uploading");
    const { documents } = await stream(`${collectionPath(collection, "files")}?stream=true`, form, progress);
    const [{ status, chunks, warnings }] = documents;
    const outcome = dotted(OUTCOMES[status], count(chunks, "passage"));
    report(icon(warnings.length ? "caution" : "good"), outcome, ...warnings.map(({ message }) => message));
    return true;
  } catch (problem) {
    report(icon("bad", "Failed"), problem.message);
    return false;
  }
}

function addRow(id) {
  const row = el("li");
  const report = (mark, ...lines) =>
    fill(
      row,
      mark,
      el(
        "div",
        el("strong", id),
        lines.map((line) => el("small", line)),
      ),
    );
  report(el("span.spinner"), "Waiting");
  byId("uploads").prepend(row);
  return report;
}

async function droppedFiles(item) {
  const entry = item.webkitGetAsEntry();
  if (entry?.isDirectory) return filesUnder(entry);
  const file = item.getAsFile();
  return [{ id: file.name, file }];
}

// The id keeps the path, so that acme/msa.pdf and globex/msa.pdf don't replace each other.
async function filesUnder(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [{ id: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const batch = await new Promise(reader.readEntries.bind(reader));
    if (!batch.length) return files;
    for (const child of batch) files.push(...(await filesUnder(child)));
  }
}
