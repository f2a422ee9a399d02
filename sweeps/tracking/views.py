"""Saved views of MLflow's UI, which it reads from the experiment's tags."""

import base64
import itertools
import json
import zlib
from collections.abc import Iterable
from typing import Any

from oodsweep.analysis.run import Run
from oodsweep.core.storage.manifest import Manifest
from oodsweep.sweeps.tracking.scores import ID_TEST, ood_names

WINNERS, SETTINGS = "winners", "settings"

# MLflow 3.12 allows a tag 5,000 characters, which limits the columns and charts of a view.
_MOST_SETS = 12
_MOST_SET_CHARACTERS = 300
_MOST_AXES = 6
_RUN_NAME = "attributes.`Run Name`"


def view_tags(run: Run, longest_name: int = 0) -> dict[str, str]:
    """The experiment's tags for the view Winners, and in a detection study for Settings too.

    Runs are sorted by their dev score if they have one, as test scores must choose nothing.

    Args:
        run: The run folder.
        longest_name: How many characters the column of run names should have room for.
    """
    manifest = run.manifest
    sets = list(ood_names(manifest).values())[:_MOST_SETS]
    sets = sets[: sum(n <= _MOST_SET_CHARACTERS for n in itertools.accumulate(map(len, sets)))]
    searched = sorted({name for cell in manifest.cells for name in (*cell.space, *cell.tuned)})
    if manifest.detection is None:
        columns = _columns(["dev_score", ID_TEST, *sets], searched, longest_name)
        columns["orderByAsc"] = not run.metric.higher_is_better
        return _saved(WINNERS, "Winners", "tags.winner = 'true'", "dev_score", columns)
    has_dev = bool(manifest.detection.ood_dev)
    has_dev |= any(cell.role == "choice" for cell in manifest.cells)
    scores = [*["dev_auroc"] * has_dev, "auroc", "far95", *(f"auroc/{name}" for name in sets)]
    axes = _axes(manifest)
    # The views differ in their filter alone, because a browser remembers one set of charts.
    state = _columns(scores, axes, longest_name) | _charts(axes[:_MOST_AXES])
    tags = _saved(WINNERS, "Winners", "tags.selected = 'true'", scores[0], state)
    return tags | _saved(SETTINGS, "Settings", "tags.level = 'setting'", scores[0], state)


def view_tag(view: str) -> str:
    """The name of the experiment's tag that holds a view."""
    return f"mlflow.sharedViewState.{view}"


def _axes(manifest: Manifest) -> list[str]:
    """The parameters in which a detector's settings differ. A detector's own come first."""
    own: dict[tuple[str, str], set[str]] = {}
    of_cells: dict[tuple[str, str], set[str]] = {}
    for cell in manifest.cells:
        for variant in cell.variants:
            for found, options in (
                (own, variant.options | {"s": variant.s}),
                (of_cells, cell.options),
            ):
                for name, value in options.items():
                    found.setdefault((variant.detector, name), set()).add(str(value))
    varying = [name for (_, name), values in (own | of_cells).items() if len(values) > 1]
    return sorted(dict.fromkeys(varying), key=lambda name: name != "t")


def _columns(metrics: Iterable[str], params: Iterable[str], longest_name: int) -> dict[str, Any]:
    """The part of a view that says which columns the table of runs shows."""
    names = [*(f"metrics.`{name}`" for name in metrics), *(f"params.`{name}`" for name in params)]
    pixels = 100 + 7 * min(max(longest_name, 25), 80)  # The row's icons, and then its name.
    return {
        "selectedColumns": names,
        "columnOrder": [_RUN_NAME, "runDateAndNestInfo", *names, "duration"],
        "columnWidths": {_RUN_NAME: pixels},
    }


def _charts(axes: list[str]) -> dict[str, Any]:
    """The part of a view that plots AUROC against each of these parameters."""
    numeric = ["beta_end" if name == "beta" else name for name in axes if name != "noise"]
    score = {"key": "auroc", "type": "METRIC"}
    params = [{"key": name, "type": "PARAM"} for name in numeric]
    charts: list[dict[str, Any]] = [{"type": "SCATTER", "xaxis": x, "yaxis": score} for x in params]
    if len(params) > 1:
        charts.insert(
            1, {"type": "CONTOUR", "xaxis": params[0], "yaxis": params[1], "zaxis": score}
        )
    if axes:
        charts.insert(1, {"type": "PARALLEL", "selectedParams": axes, "selectedMetrics": ["auroc"]})
    common = {"metricSectionId": "sweep", "runsCountToCompare": 1000, "isGenerated": False}
    return {
        "compareRunCharts": [c | common | {"uuid": f"sweep-{n}"} for n, c in enumerate(charts)],
        "compareRunSections": [
            {"uuid": "sweep", "name": "AUROC by setting", "display": True, "columns": 1}
        ],
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL",
    }


def _saved(key: str, name: str, where: str, order: str, state: dict[str, Any]) -> dict[str, str]:
    """The tag of one view.

    Args:
        key: What stands for the view in its address.
        name: What the menu of views calls it.
        where: The filter that selects its runs.
        order: The metric that they are sorted by, the largest first unless `state` says otherwise.
        state: Its columns and charts.
    """
    search = {
        "searchFilter": f"{where} and tags.current = 'true'",
        "orderByKey": f"metrics.`{order}`",
        "orderByAsc": False,
    }
    # MLflow 3.12 reads the view from the top level. Later versions look in `state`.
    packed = base64.b64encode(zlib.compress(json.dumps(search | state).encode())).decode()
    view = search | state | {"name": name, "createdAt": 0, "state": f"deflate;{packed}"}
    return {view_tag(key): json.dumps(view)}
