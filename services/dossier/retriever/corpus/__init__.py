"""Everything stored: the catalog, the indexes that follow it, and the Scope that tools search."""
