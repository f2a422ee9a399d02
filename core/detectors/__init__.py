"""OOD detectors. A new one is a `Scorer` in a file here, and a line in `DETECTORS`."""

from oodsweep.core.detectors.base import Detector
from oodsweep.core.detectors.confidence import Energy, Entropy, MaxLogit, MaxSoftmax
from oodsweep.core.detectors.mahalanobis import Mahalanobis, RelativeMahalanobis
from oodsweep.core.detectors.neighbours import Cosine, Neighbour
from oodsweep.core.detectors.reconstruction import diffusion, diffusion_maha, mlm, mlm_ratio
from oodsweep.core.detectors.text import Length, Unigram
from oodsweep.core.detectors.vim import VirtualLogit
from oodsweep.core.model_config import OutputSpec

_LOGITS = OutputSpec(name="logits")
_FEATURES = OutputSpec(name="features")

DETECTORS = {
    "diffusion": Detector("diffusion", diffusion),
    "diffusion_maha": Detector("diffusion", diffusion_maha),
    "mlm": Detector("mlm", mlm),
    "mlm_ratio": Detector("mlm", mlm_ratio),
    "msp": Detector.of("finetune", MaxSoftmax(spec=_LOGITS)),
    "energy": Detector.of("finetune", Energy(spec=_LOGITS)),
    "max_logit": Detector.of("finetune", MaxLogit(spec=_LOGITS)),
    "entropy": Detector.of("finetune", Entropy(spec=_LOGITS)),
    "maha": Detector.of("finetune", Mahalanobis(spec=_LOGITS, by_class=True)),
    "relative_maha": Detector.of("finetune", RelativeMahalanobis(spec=_LOGITS)),
    "cosine": Detector.of("finetune", Cosine(spec=_LOGITS)),
    "knn": Detector.of("finetune", Neighbour(spec=_LOGITS)),
    "vim": Detector.of("finetune", VirtualLogit(spec=_LOGITS)),
    "contrastive_maha": Detector.of("contrastive", Mahalanobis(spec=_LOGITS, by_class=True)),
    "frozen_knn": Detector.of("frozen", Neighbour(spec=_FEATURES)),
    "frozen_maha": Detector.of("frozen", Mahalanobis(spec=_FEATURES, normalise=True)),
    "length": Detector.of(None, Length()),
    "unigram": Detector.of(None, Unigram()),
}
