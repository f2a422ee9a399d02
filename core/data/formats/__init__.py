"""Each file format, read into a `RawTable`."""
