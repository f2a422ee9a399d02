"""From a study to its cells, refusing what cannot work."""
