"""The answerer: hands the retriever's evidence to an answer model, and checks what comes back."""
