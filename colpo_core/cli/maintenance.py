"""Commands that list, export and look after the store."""
