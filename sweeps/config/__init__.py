"""The study file: its keys, reading it, and the shipped studies."""
