"""The run folder: its lock, its backup in the store, and cleaning."""
