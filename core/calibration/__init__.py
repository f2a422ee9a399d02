"""Choosing each detector's setting, the ensemble and the threshold, on dev data alone."""

from oodsweep.core.calibration.calibrated import BASELINES, ENSEMBLE, Calibrated, Member, Term
from oodsweep.core.calibration.selection import calibrate
from oodsweep.core.calibration.setting import Setting
from oodsweep.core.calibration.stored_scores import ScoreError, StoredScores, ood_dev_split

__all__ = [
    "BASELINES",
    "ENSEMBLE",
    "Calibrated",
    "Member",
    "ScoreError",
    "Setting",
    "StoredScores",
    "Term",
    "calibrate",
    "ood_dev_split",
]
