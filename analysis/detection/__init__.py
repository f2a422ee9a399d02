"""The tables and figures of a detection study."""
