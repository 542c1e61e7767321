"""The truth: documents, vectors, traces and reviews in SQLite or PostgreSQL."""

# Its tables join `schema.metadata`, from which a backup learns what to copy.
from dossier.retriever.catalog import review_schema as review_schema
