"""Evaluation protocols: the training and test persons, the probes and the gallery."""
