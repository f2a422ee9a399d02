"""One contract that every detector keeps, and values worked out by hand."""

import functools

import numpy as np
import pytest

from oodsweep.core.columns import ragged
from oodsweep.core.detectors import DETECTORS
from oodsweep.core.detectors.base import variants_of
from oodsweep.core.detectors.confidence import Energy, Entropy, MaxLogit, MaxSoftmax
from oodsweep.core.detectors.mahalanobis import Mahalanobis, RelativeMahalanobis
from oodsweep.core.detectors.neighbours import Cosine, Neighbour
from oodsweep.core.detectors.text import Length, Unigram
from oodsweep.core.methods import METHODS
from oodsweep.core.methods.diffusion.settings import DiffusionSettings
from oodsweep.core.metrics.detection import auroc
from oodsweep.core.scoring import text_columns
from support.networks import config_for, engine_for, examples_of, fitted, outputs_of
from support.texts import WEATHER, prose, reviews

TRAIN, TEST = examples_of(reviews(200, 0)), examples_of(reviews(30, 1))
OOD = examples_of([{"text": f"{row['text']} rain wind snow"} for row in prose(30, 2, WEATHER)])


@pytest.fixture(scope="module")
def engines(tiny):
    @functools.cache
    def engine(method, pretrained):
        config = config_for(method, tiny(initializer_range=0.1))
        if pretrained or not METHODS[method].trains:
            return engine_for(config)
        return fitted(config, TRAIN, 100)[0]

    return engine


@pytest.fixture(params=DETECTORS)
def score(request, engines):
    """`score(examples, reference)` of one detector, fitted on the reference alone."""
    detector = DETECTORS[request.param]
    method = detector.method and METHODS[detector.method]
    [variant] = variants_of(request.param, method, {"diffusion": DiffusionSettings(t=[300])}, {})

    def outputs(scorer, examples, budget):
        if scorer.spec is None:
            return text_columns(examples)
        engine = engines(detector.method, scorer.pretrained)
        return text_columns(examples) | outputs_of(engine, scorer.spec, examples, budget)

    def score(examples, reference=TRAIN, budget=None):
        total = 0
        for scorer, weight in variant.terms:
            fitted = scorer.fit(outputs(scorer, reference, None)) if scorer.reference else {}
            total += weight * scorer.score(fitted, outputs(scorer, examples, budget))
        return total

    return score


class TestContract:
    def test_higher_means_ood(self, score):
        assert auroc(score(TEST), score(OOD)) > 70

    def test_batch_size_order_and_padding_change_nothing(self, score):
        together = score(TEST)
        close = pytest.approx(together, abs=0.01 * together.std())
        assert score(TEST, budget=1) == close
        assert score(TEST.take(reversed(range(30))))[::-1] == close

    def test_other_scored_texts_change_nothing(self, score):
        """So it is fitted on ID data alone."""
        mixed = examples_of([{"text": text} for text in OOD.text + TEST.text])
        assert score(mixed)[30:] == pytest.approx(score(TEST), abs=0.01 * score(TEST).std())

    @pytest.mark.parametrize("rows", [[0, 199], [0, 1, 2, 3, 4, 195, 196, 197, 198, 199]])
    def test_fewer_examples_than_dimensions(self, score, rows):
        inside, outside = (score(examples, TRAIN.take(rows)) for examples in (TEST, OOD))
        assert np.isfinite([inside, outside]).all()
        assert len(rows) < 10 or auroc(inside, outside) > 60


@pytest.mark.parametrize(
    ("scorer", "expected"),
    [
        (MaxSoftmax(), 0.25),
        (Energy(), -np.log(4)),
        (MaxLogit(), -np.log(3)),
        (Entropy(), -(0.25 * np.log(0.25) + 0.75 * np.log(0.75))),
    ],
)
def test_confidence_by_hand(scorer, expected):
    assert scorer.score({}, {"logits": np.log([[1.0, 3.0]])}) == pytest.approx([expected])


def test_text_scorers_by_hand():
    texts = {"text": ragged(["A cat", "dog"])}
    fitted = Unigram().fit({"text": ragged(["a a cat"])})  # a: 3/6, cat: 2/6, unseen: 1/6
    assert Unigram().score(fitted, texts) == pytest.approx([np.log(2 * 3) / 2, np.log(6)])
    assert Length().score({}, texts).tolist() == [2, 1]


@pytest.mark.parametrize("scorer", [Cosine(), Neighbour(k=1)])
def test_an_example_is_never_its_own_neighbour(scorer):
    reference = {"features": np.array([[1.0, 0], [1, 1], [0, -2]])}
    fitted = scorer.fit(reference)
    assert scorer.score_reference(fitted, reference) == pytest.approx([-(0.5**0.5), -(0.5**0.5), 0])
    assert scorer.score(fitted, reference) == pytest.approx([-1, -1, -1])


def test_neighbours_are_averaged_over_as_many_as_there_are():
    fitted = {"features": np.array([[1.0, 0], [0, 3], [-1, 0]])}
    point = {"features": np.array([[2.0, 0]])}
    assert Neighbour(k=2).score(fitted, point) == pytest.approx([-0.5])
    assert Neighbour(k=5).score(fitted, point) == pytest.approx([0])


def test_mahalanobis_matches_the_equations_when_examples_abound():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=20_000)
    means, mix = np.array([[0.0, 0, 0], [5, 1, 0]]), rng.normal(size=(3, 3)) + 2 * np.eye(3)
    features = means[labels] + rng.normal(size=(20_000, 3)) @ mix
    reference, points = {"features": features, "label": labels}, rng.normal(size=(5, 3)) * 4

    def distance(mean, covariance):
        return np.einsum("ij,jk,ik->i", points - mean, np.linalg.pinv(covariance), points - mean)

    def found(scorer):
        return scorer.score(scorer.fit(reference), {"features": points})

    centres = np.array([features[labels == c].mean(0) for c in (0, 1)])
    shared = np.cov((features - centres[labels]).T)
    nearest = np.minimum(*(distance(centre, shared) for centre in centres))
    overall = distance(features.mean(0), np.cov(features.T))
    assert found(Mahalanobis(by_class=True)) == pytest.approx(nearest, rel=0.02)
    assert found(Mahalanobis()) == pytest.approx(overall, rel=0.02)
    assert found(RelativeMahalanobis()) == pytest.approx(
        nearest - overall, abs=0.02 * nearest.max()
    )
