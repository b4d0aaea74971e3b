"""The verbs that query, export and look after the store."""
