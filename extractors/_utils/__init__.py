"""Color conversion, binning and filtering that extractors share."""
