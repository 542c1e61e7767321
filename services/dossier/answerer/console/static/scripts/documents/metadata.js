// Metadata values as people read and type them.

// It ties a document to the folder that it was ingested from, and means nothing to a reader.
const SOURCE_KEY = "source_id";

export const metadataEntries = (metadata) =>
  Object.entries(metadata).filter(([name, value]) => name !== SOURCE_KEY && value !== null);

export const written = (value) => (Array.isArray(value) ? value.join("; ") : String(value));

const NUMERAL = /^[-+]?(?:[1-9]\d{0,2}(?:[,'’\s]\d{3})+|\d+)(?:\.\d+)?$/;

/** The number that `text` writes, as in "2,900", "2 900" or "12.50", or else null. */
export function numberIn(text) {
  const value = NUMERAL.test(text) && Number(text.replace(/[,'’\s]/g, ""));
  return Number.isFinite(value) ? value : null;
}

/** A value keeps the type of the `earlier` one. "007" and "1.10" stay text, since a number would not give them back. */
export function typed(text, earlier) {
  if (earlier !== undefined && text === written(earlier)) return earlier;
  if (typeof earlier === "string") return text;
  if (typeof earlier === "number") return numberIn(text.trim()) ?? text;
  if (Array.isArray(earlier)) return text.split(";").map((part) => typed(part.trim(), earlier[0]));
  if (["true", "false"].includes(text)) return text === "true";
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}
