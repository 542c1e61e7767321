"""A write, from the upload to the catalog."""
