"""The small models that run in the retriever."""
