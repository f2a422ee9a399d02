"""Reading data sets, splitting and subsampling them, and matching their labels."""
