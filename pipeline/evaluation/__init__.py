"""Evaluation of a preset over the folds of a dataset."""
