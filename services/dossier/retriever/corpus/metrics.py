"""What operators can see of the corpus."""

from prometheus_client import Counter, Gauge

DOCUMENTS = Gauge("dossier_corpus_documents", "Documents in all collections.")
CHUNKS = Gauge("dossier_corpus_chunks", "Chunks in all collections.")
VECTOR_BACKLOG = Gauge("dossier_vector_backlog_chunks", "Chunks that are scanned exactly until Chroma has them.")
VECTOR_REBUILDS = Counter("dossier_vector_rebuilds", "Times that Chroma's copy was found damaged and dropped.")
WRITES = Counter("dossier_documents_written", "Documents in acknowledged writes.", ["status"])
EMBEDDED = Counter("dossier_chunks_embedded", "Chunks that went through the embedder.")

for _status in ("created", "replaced", "unchanged"):
    WRITES.labels(_status)
