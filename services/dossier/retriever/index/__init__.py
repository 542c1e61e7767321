"""What is derived from the catalog to search it, and the Scope through which it is seen."""
