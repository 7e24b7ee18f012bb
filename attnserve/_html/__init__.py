"""HTML for notebooks and for the report, from templates that escape every value."""
