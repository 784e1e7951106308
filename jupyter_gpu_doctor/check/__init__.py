"""One check, from the first look to the report."""
