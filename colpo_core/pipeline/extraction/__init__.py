"""From the catalog to stored features."""
