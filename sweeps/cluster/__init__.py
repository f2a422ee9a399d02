"""Ray: starting or joining it, running jobs on it, and submitting to it."""
