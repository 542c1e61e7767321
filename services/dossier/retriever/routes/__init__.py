"""The retriever's HTTP routes. They only translate."""
