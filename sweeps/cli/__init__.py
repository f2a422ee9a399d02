"""The `oodsweep` command."""

from oodsweep.sweeps.cli.main import main

__all__ = ["main"]
