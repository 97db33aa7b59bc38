"""Comparison of evaluation runs: tables, paired tests and overlaid curves."""
