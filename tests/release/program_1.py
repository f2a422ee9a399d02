"""A program on the API of the first release, as that documented it. It is never edited.

It runs in a folder of format-1.tar.xz that holds a finished efficiency study.
"""

from oodsweep.sweeps import api
from oodsweep.sweeps.api import Predictor, export

assert issubclass(api.InputError, api.OodsweepError)

preview = api.plan("study.yaml", "run", overrides={"seeds": [0]}, store=None)
assert preview.cells["trials"].sum() == preview.cells["trials_done"].sum() == 5
assert set(preview.cells) >= {"id", "model", "method", "noise", "beta", "next", "disk", "memory"}
assert len(preview.audit) == 4
assert (preview.unchecked, type(preview.notes), type(preview.warnings)) == ([], list, list)

results = api.run("study.yaml", "run", retry_failed=False)
assert results.complete
assert results.report.is_file()
assert results.findings
assert len(results.headline) == 3
assert set(results.tables["robustness"]) >= {"id", "ood", "series", "id_score", "ood_score"}
assert api.report("run").tables.keys() == results.tables.keys()
assert list(api.status("run")["state"]) == ["done"] * 3
assert list(api.clean("run", dry_run=True)) == ["file", "bytes"]

exported = export("run", "again", method="finetune", size=64, seed=0)
frame = Predictor(exported.folder, device="cpu").predict(["the film was great", None])
assert list(frame)[:4] == ["row", "text", "prediction", "probability"]
assert frame["prediction"].isna().tolist() == [False, True]
[part] = Predictor("export").predict_file("gadgets.jsonl", keep=["label"], text="text")
assert len(part) == 40
assert set(part["label"]) == {"negative", "positive"}
assert list(part["label"]) == sorted(part["label"])  # The file's own, which was kept.
