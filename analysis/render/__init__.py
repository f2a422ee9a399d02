"""Content as files: CSV, LaTeX, PNG, PDF and the HTML page."""
