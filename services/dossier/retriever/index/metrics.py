"""What operators can see of the indexes."""

from prometheus_client import Counter, Gauge

DOCUMENTS = Gauge("dossier_corpus_documents", "Documents in all collections.")
CHUNKS = Gauge("dossier_corpus_chunks", "Chunks in all collections.")
VECTOR_BACKLOG = Gauge("dossier_vector_backlog_chunks", "Chunks that are scanned exactly until Chroma has them.")
VECTOR_REBUILDS = Counter("dossier_vector_rebuilds", "Times that Chroma's copy was found damaged and dropped.")
