"""The loader that an export's `MLmodel` names. MLflow calls it, and is not imported here."""

import os
from typing import Any

import pandas as pd

from oodsweep.core.export.predictor import Predictor

PLUGINS = "OODSWEEP_PLUGINS"
"""The variable with the paths of any plug-in files, separated as in PATH."""


class ServedModel:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The result columns alone. Those of a row without text are None, as JSON has no NaN."""
        frame = self.predictor.predict(rows["text"], rows.get("pair"))
        frame = frame[list(self.predictor.record.columns())]
        return (
            frame.astype(object).where(frame.notna(), None)
            if frame.isna().any(axis=None)
            else frame
        )


def _load_pyfunc(folder: str) -> ServedModel:
    plugins = filter(None, os.environ.get(PLUGINS, "").split(os.pathsep))
    return ServedModel(Predictor(folder, plugins=plugins))
