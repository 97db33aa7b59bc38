"""One module for each section of the table. Its `generate_rows(inputs)` yields the rows."""
