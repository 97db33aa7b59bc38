"""The experiments of the score-level fusion paper."""
