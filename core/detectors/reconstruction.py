"""Detectors that ask how well a model restores corrupted text."""

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.base import Scorer, Variant
from oodsweep.core.detectors.mahalanobis import Mahalanobis
from oodsweep.core.detectors.settings import DiffusionSettings
from oodsweep.core.model_config import OutputSpec


class Loss(Scorer):
    """The sum of some of a pass's per-example losses."""

    columns: tuple[str, ...]

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        return np.sum([outputs[name] for name in self.columns], axis=0, dtype=float)


_MASKED_LOSS = Loss(spec=OutputSpec(name="masked_loss"), columns=("loss",))


def mlm(settings: DiffusionSettings) -> list[Variant]:
    """The mean loss over a text's tokens, each masked once."""
    return [Variant([(_MASKED_LOSS, 1.0)])]


def mlm_ratio(settings: DiffusionSettings) -> list[Variant]:
    """A log-likelihood ratio: the masked loss, minus the pretrained model's under the same masks.

    It cancels how hard a text is in general, and leaves how little ID training helped with it.
    """
    background = _MASKED_LOSS.model_copy(update={"pretrained": True})
    return [Variant([(_MASKED_LOSS, 1.0), (background, -1.0)])]


def diffusion(settings: DiffusionSettings) -> list[Variant]:
    """Equation 14 of Wang et al. 2023: f(x) = L_recon(x)."""
    return [Variant([(_loss(settings, t), 1.0)], t=t) for t in settings.t]


def diffusion_maha(settings: DiffusionSettings) -> list[Variant]:
    """Equation 16: f(x) = λ L_recon(x) + (1 − λ) d(x)."""
    return [
        Variant(
            [(_loss(settings, t), lam), (_distance(settings, t), 1 - lam)],
            t=t,
            lam=lam,
            standardise=settings.mix == "standardised",
        )
        for t in settings.t
        for lam in settings.lam
    ]


def _loss(settings: DiffusionSettings, t: int) -> Scorer:
    spec = OutputSpec(name="reconstruction", t=t, draws=settings.draws)
    return Loss(spec=spec, columns=tuple(settings.score.split("+")))


def _distance(settings: DiffusionSettings, t: int) -> Scorer:
    return Mahalanobis(
        spec=OutputSpec(name="features", t=t if settings.features == "noised" else None)
    )
