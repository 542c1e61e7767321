"""What operators can see of writes."""

from prometheus_client import Counter

WRITES = Counter("dossier_documents_written", "Documents in acknowledged writes.", ["status"])
EMBEDDED = Counter("dossier_chunks_embedded", "Chunks that went through the embedder.")

for _status in ("created", "replaced", "unchanged"):
    WRITES.labels(_status)
