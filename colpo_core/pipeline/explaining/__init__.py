"""The verbs that explain images and datasets."""
