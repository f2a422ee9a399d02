"""What each cell needs next, as one queue of jobs."""
