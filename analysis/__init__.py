"""Tables, statistics, figures and the report, from stored outputs alone."""
