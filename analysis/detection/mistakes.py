"""Where the recommended classifier goes wrong: by class, and by text."""

import pandas as pd

from oodsweep.analysis.content import Table
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.core.calibration import Calibrated

SHOWN = 10
_CHARACTERS = 200


def mistake_tables(results: DetectionResults) -> list[Table]:
    """Known classes are judged by the model on all classes, where there is one."""
    known, unknown = [], []
    for id_set, recommended in results.recommended.items():
        each = recommended.detector
        if results.labels.labeller(each):
            known.append(_rows(results, results.final(each) or each, f"{id_set}/test"))
            unknown += [_rows(results, each, x) for x in results.ood_sets(id_set).values()]
    if not known:
        return []
    rows = pd.concat(known).dropna(subset="class")
    rows["wrong"] = rows["label"] != rows["class"]
    groups = rows.groupby(["id", "class"], as_index=False)
    classes = groups.agg(rows=("wrong", "size"), wrong=("wrong", "sum"), rejected=("ood", "sum"))
    share = (classes["rejected"] / classes["rows"]).sort_values(ascending=False, kind="stable")
    classes = classes.loc[share.index].reset_index(drop=True)
    pairs = (
        rows.loc[rows["wrong"], ["id", "class", "label"]].value_counts().reset_index(name="rows")
    )
    outside = pd.concat(unknown)
    worst = {
        "wrong label": rows[rows["wrong"] & ~rows["ood"]].sort_values("probability")[::-1],
        "unknown accepted": outside[~outside["ood"]].sort_values("score"),
        "known rejected": rows[rows["ood"]].sort_values("score")[::-1],
    }
    texts = pd.concat(_first(frame).assign(mistake=kind) for kind, frame in worst.items())
    texts = texts[["id", "mistake", "text", "class", "label", "probability", "score"]]
    tables = [
        Table("most_rejected", _first(classes), "The classes with most of their rows rejected."),
        Table("most_confused", _first(pairs), "The commonest wrong labels on ID test."),
        Table(
            "worst_mistakes",
            texts.reset_index(drop=True),
            "The surest wrong labels, the lowest-scoring unknown rows and the highest-scoring "
            "known ones. Some will be wrong labels in the data.",
        ),
        Table("classes", classes, "Each class's test rows, wrong and rejected.", shown=False),
    ]
    return [table for table in tables if len(table.frame)]


def _rows(results: DetectionResults, each: Calibrated, split: str) -> pd.DataFrame:
    scores, truth = each.scores(results.scorers, split), results.labels.truth(each, split)
    texts = results.examples(each, split).joined()
    columns = {
        "id": each.id,
        "text": [x if len(x) <= _CHARACTERS else f"{x[: _CHARACTERS - 1]}…" for x in texts],
        "class": [label and results.spelt(each.id, label) for label in truth],
        "score": scores,
        "ood": scores > each.threshold,
    }
    return pd.DataFrame(columns | (results.labelled(each, split) or {}))


def _first(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.groupby("id").head(SHOWN).reset_index(drop=True)
