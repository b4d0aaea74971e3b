"""From a source to the catalog."""
