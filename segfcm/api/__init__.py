"""`segment` and the result that it returns."""
