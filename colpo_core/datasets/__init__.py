"""From a folder or a sheet to image rows and targets."""
