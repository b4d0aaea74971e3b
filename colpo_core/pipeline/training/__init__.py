"""The verbs that train, and the record that they leave."""
