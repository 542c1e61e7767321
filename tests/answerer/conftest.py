from tests.answerer.contracts import _module_model, answerer, model, retriever  # noqa: F401
