"""The file formats that the retriever reads, by suffix. Light, so that the CLI can pick files without the readers."""

FORMATS = {
    ".pdf": "pdf",
    ".docx": "docx",
    ".docm": "docx",
    ".dotx": "docx",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".pptx": "pptx",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "text",
    ".text": "text",
    ".rst": "text",
    ".csv": "csv",
    ".tsv": "csv",
    ".eml": "eml",
}
SUPPORTED_SUFFIXES = frozenset(FORMATS)
"""Lower case, with the dot."""
