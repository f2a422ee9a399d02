"""OOD detectors. A new one is a `Signal` in a file here, and a line in `DETECTORS`."""

from oodsweep.core.detectors.base import Detector
from oodsweep.core.detectors.confidence import Energy, Entropy, MaxLogit, MaxSoftmax
from oodsweep.core.detectors.mahalanobis import Mahalanobis, RelativeMahalanobis
from oodsweep.core.detectors.neighbours import Cosine, Neighbour
from oodsweep.core.detectors.reconstruction import diffusion, diffusion_maha, mlm, mlm_ratio
from oodsweep.core.detectors.text import Length, Unigram
from oodsweep.core.detectors.vim import VirtualLogit
from oodsweep.core.model_config import Probe

_LOGITS = Probe(name="logits")
_FEATURES = Probe(name="features")

DETECTORS = {
    "diffusion": Detector("diffusion", diffusion),
    "diffusion_maha": Detector("diffusion", diffusion_maha),
    "mlm": Detector("mlm", mlm),
    "mlm_ratio": Detector("mlm", mlm_ratio),
    "msp": Detector.of("finetune", MaxSoftmax(probe=_LOGITS)),
    "energy": Detector.of("finetune", Energy(probe=_LOGITS)),
    "max_logit": Detector.of("finetune", MaxLogit(probe=_LOGITS)),
    "entropy": Detector.of("finetune", Entropy(probe=_LOGITS)),
    "maha": Detector.of("finetune", Mahalanobis(probe=_LOGITS, by_class=True)),
    "relative_maha": Detector.of("finetune", RelativeMahalanobis(probe=_LOGITS)),
    "cosine": Detector.of("finetune", Cosine(probe=_LOGITS)),
    "knn": Detector.of("finetune", Neighbour(probe=_LOGITS)),
    "vim": Detector.of("finetune", VirtualLogit(probe=_LOGITS)),
    "contrastive_maha": Detector.of("contrastive", Mahalanobis(probe=_LOGITS, by_class=True)),
    "frozen_knn": Detector.of("frozen", Neighbour(probe=_FEATURES)),
    "frozen_maha": Detector.of("frozen", Mahalanobis(probe=_FEATURES, normalise=True)),
    "length": Detector.of(None, Length()),
    "unigram": Detector.of(None, Unigram()),
}
