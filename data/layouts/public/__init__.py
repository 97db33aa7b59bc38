"""The layouts of public datasets, one module for each."""
