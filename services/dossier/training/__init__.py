"""`dossier train`: tunes the search on your own questions. Neither service imports any of it."""
