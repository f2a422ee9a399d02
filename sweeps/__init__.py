"""Study files, planning, search, the Ray runner, tracking and the command line."""
