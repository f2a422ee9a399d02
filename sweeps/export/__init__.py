"""Making an export from a run: choosing, writing, checking and describing it."""
