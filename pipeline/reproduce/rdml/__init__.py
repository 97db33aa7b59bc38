"""The experiments of the RDML paper."""
