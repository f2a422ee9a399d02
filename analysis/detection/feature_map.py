"""Maps sentence features in two dimensions, with clusters (Wang et al. 2023, Figure 5)."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import ID_TEST, tidy_table
from oodsweep.analysis.detection.losses import outputs_named
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import panel_grid
from oodsweep.core.storage.manifest import CellRecord

TEXTS_PER_SET = 200
_PROBES = ("features", "logits")


def feature_map_section(results: DetectionResults) -> Section:
    """Draw a map for each training that stored features, and tabulate its clusters."""
    cells = results.default_cells(_PROBES)
    firsts = [next(seeds) for _, seeds in groupby(cells, lambda c: (c.id, c.model, c.method))]
    items: list[Table | Plot] = []
    rows: list[dict[str, Any]] = []
    for id_set, own in groupby(firsts, lambda cell: cell.id):
        projected = [(cell, _project(results, cell)) for cell in own]
        maps = [(cell, *found) for cell, found in projected if found]
        if not maps:
            continue
        figure, all_axes = panel_grid(min(len(maps), panels.MAX_PANELS), results.layout, height=2.9)
        for place, (cell, points, sets) in enumerate(maps):
            mixture = GaussianMixture(len(set(sets)), random_state=0, max_iter=500).fit(points)
            rows += _clusters(cell, sets, mixture.predict(points))
            if place < len(all_axes):
                _draw(all_axes[place], points, sets, mixture, panels.set_styles(results))
                all_axes[place].set_title(f"{cell.model}, {cell.method}")
        legend_below(figure)
        caption = (
            f"Features with {id_set} as ID, on their first two principal components. Numbered "
            "ellipses are the clusters, at two standard deviations."
        )
        note = f" The first {len(all_axes)} trainings are drawn." * (len(maps) > len(all_axes))
        items.append(Plot(f"feature_map_{id_set}", figure, caption + note))
    if rows:
        caption = "Each cluster's texts, its commonest set, and the percentages of that and of ID."
        items.append(tidy_table("feature_clusters", pd.DataFrame(rows), caption))
    text = (
        f"Up to {TEXTS_PER_SET} random texts a set, at the largest size and s and the lowest "
        "seed. A Gaussian mixture with as many components as sets is fitted to the projected "
        "points, without knowing their sets."
    )
    return Section("Feature map", text, items)


def _project(results: DetectionResults, cell: CellRecord) -> tuple[np.ndarray, np.ndarray] | None:
    """Project a sample of each test set's features onto two principal components.

    Returns:
        The points, and the name of each one's set. None if a set has no features, or if they are
        all alike.
    """
    for spec in _PROBES:
        # The last output of a set has the largest s; a clean pass, without t, goes before others.
        outputs = sorted(
            outputs_named(results, cell, spec), key=lambda pair: pair[1].options.get("t") is None
        )
        by_set = dict(outputs)
        if by_set.keys() == results.test_sets(cell.id).keys():
            break
    else:
        return None
    samples = {}
    for name, output in by_set.items():
        features = results.columns(cell, output)["features"]
        samples[name] = features[
            np.random.default_rng(0).permutation(len(features))[:TEXTS_PER_SET]
        ]
    matrix = np.concatenate(list(samples.values())).astype(np.float64)
    if matrix.shape[1] < 2 or len(np.unique(matrix, axis=0)) <= len(samples):
        return None
    points = PCA(2, random_state=0).fit_transform(matrix)
    sets = np.repeat(list(samples), [len(sample) for sample in samples.values()])
    return points / points[:, 0].std(), sets


def _clusters(cell: CellRecord, sets: np.ndarray, clusters: np.ndarray) -> Iterator[dict[str, Any]]:
    """Yield a row for each cluster, given each point's set and cluster."""
    for cluster, counts in pd.crosstab(clusters, sets).iterrows():
        yield {
            "id": cell.id,
            "model": cell.model,
            "method": cell.method,
            "cluster": cluster + 1,
            "texts": counts.sum(),
            "main_set": counts.idxmax(),
            "main_share": 100 * counts.max() / counts.sum(),
            "id_share": 100 * counts[ID_TEST] / counts.sum(),
        }


def _draw(
    axes: Axes, points: np.ndarray, sets: np.ndarray, mixture: Any, styles: panels.Styles
) -> None:
    """Draw the points by set, and each component of the Gaussian mixture as an ellipse."""
    for name in dict.fromkeys(sets.tolist()):
        x, y = points[sets == name].T
        axes.scatter(x, y, s=9, linewidths=0, alpha=0.6, label=name, **styles[name])
    for cluster, mean in enumerate(mixture.means_):
        variances, directions = np.linalg.eigh(mixture.covariances_[cluster])
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        width, height = 4 * np.sqrt(variances)
        axes.add_patch(Ellipse(mean, width, height, angle=angle, fill=False, linewidth=0.7))
        size = axes.xaxis.label.get_fontsize()
        axes.text(
            mean[0], mean[1], str(cluster + 1), ha="center", va="center", weight="bold", size=size
        )
    axes.set(xticks=[], yticks=[], xlabel="Component 1", ylabel="Component 2")
