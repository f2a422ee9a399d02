import pandas as pd
import pytest

from oodsweep.analysis.detection.results import DetectionResults
from support.detection_runs import BETA, RunBuilder, variant

REQUIRED = "id ood model detector size seed noise beta s t lambda auroc far95 selected"
SPLITS = {"a/dev": 2, "a/test": ["x", "x y"], "b/test": ["x", "x y z"], "other/test": 2}


def scorer(ood_dev, ood_test):
    return {"a/dev": [0, 9], "a/test": [0, 2], "other/test": ood_dev, "b/test": ood_test}


@pytest.fixture
def builder(tmp_path):
    builder = RunBuilder(tmp_path, SPLITS)
    variants = [variant("diffusion", s=10, t=700)]
    for beta, scores in ((BETA, scorer([0, 9], [5, 6])), ((1e-5, 2e-3), scorer([10, 11], [2, 3]))):
        builder.cell({"diffusion": scores}, variants, method="diffusion", noise="word", beta=beta)
    builder.cell({"length": scorer([1, 1], [0, 1])}, model="none")
    return builder


def test_the_table_as_written(builder):
    table = DetectionResults(builder.save(ood_dev="other/test")).table
    assert table[REQUIRED.split()].to_csv(index=False).splitlines()[1:] == [
        "a,b,m,diffusion,8,0,word,0.0001-0.02,10,700,,100.0,0.0,False",
        "a,b,m,diffusion,8,0,word,0.00001-0.002,10,700,,87.5,50.0,True",
        "a,b,none,length,8,0,,,,,,37.5,100.0,True",
    ]
    assert table["auroc_equal_length"].tolist() == [100, 100, 50]
    assert table["dev_auroc"].tolist() == [50, 100, 50]
    further = table.loc[2, ["frr95", "aupr_id", "aupr_ood"]].tolist()
    assert further == pytest.approx([100, 50, 50])


def test_each_swept_option_has_a_column_after_the_released_ones(builder):
    released = list(DetectionResults(builder.save()).table)
    options = [{"k": 1, "seed": "x", "t": 0.5}, {"k": 5, "seed": "x", "t": 0.5}]
    variants = [variant("knn", options=each) for each in options]
    builder.cell({"knn": scorer([0, 9], [5, 6])}, variants, options={"layers": [1, 2]})
    table = DetectionResults(builder.save(ood_dev="other/test")).table
    assert list(table) == [*released, "layers", "k", "option_seed"]
    assert table["k"].dtype == "Int64"
    rows = table.loc[table["detector"] == "knn", ["layers", "k", "t", "seed", "selected"]]
    assert rows.values.tolist() == [["1-2", 1, 0.5, 0, True], ["1-2", 5, 0.5, 0, False]]


def test_the_order_of_cells_does_not_matter(builder):
    table = DetectionResults(builder.save(ensemble=True)).table
    builder.cells.reverse()
    pd.testing.assert_frame_equal(DetectionResults(builder.save(ensemble=True)).table, table)


def test_without_results_the_table_keeps_its_columns_and_types(builder):
    full = DetectionResults(builder.save()).table
    builder.cells = [cell.model_copy(update={"state": "pending"}) for cell in builder.cells]
    pd.testing.assert_frame_equal(DetectionResults(builder.save()).table, full.iloc[:0])
    assert full.dtypes[["s", "t", "selected"]].tolist() == ["Int64", "Int64", "bool"]
