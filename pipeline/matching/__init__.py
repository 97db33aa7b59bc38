"""Training, the fitted model, its file and gallery search."""
