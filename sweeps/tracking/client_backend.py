"""An experiment's runs through MLflow's client, which takes several requests for each."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from oodsweep.sweeps.tracking.entries import Entry, Input

if TYPE_CHECKING:
    from mlflow import MlflowClient

CONTEXT_TAG = "mlflow.data.context"


class ClientBackend:
    """Reads only the runs that have the tags of `scope`."""

    def __init__(self, client: "MlflowClient", experiment: str, scope: Mapping[str, str]) -> None:
        self._client, self._experiment = client, experiment
        self._filter = " and ".join(f"tags.`{tag}` = '{text}'" for tag, text in scope.items())

    def read(self) -> Iterator[Entry]:
        token = None
        while True:
            page = self._client.search_runs(
                [self._experiment], self._filter, max_results=1000, page_token=token
            )
            for run in page:
                info, data = run.info, run.data
                sets = [each.dataset for each in run.inputs.dataset_inputs] if run.inputs else []
                yield Entry(
                    *(info.run_name, info.status, info.start_time, info.end_time),
                    *(data.tags, data.params, data.metrics),
                    inputs=[Input(each.name, each.digest) for each in sets],
                    id=info.run_id,
                )
            if not (token := page.token):
                return

    def steps(self, run_id: str, metric: str) -> set[int]:
        return {point.step for point in self._client.get_metric_history(run_id, metric)}

    def write(self, changes: Sequence[Entry]) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag

        client, now = self._client, int(1000 * time.time())
        for change in changes:
            tags = {name: text for name, text in change.tags.items() if text}
            if change.id:
                for name in change.tags.keys() - tags.keys():
                    client.delete_tag(change.id, name)
                client.update_run(change.id, "RUNNING", change.name)
            else:
                run = client.create_run(self._experiment, change.started, tags, change.name)
                change.id, tags = run.info.run_id, {}
            client.log_batch(
                change.id,
                [Metric(name, value, now, step) for name, value, step in change.points()],
                [Param(*pair) for pair in change.params.items()],
                [RunTag(*pair) for pair in tags.items()],
            )
            inputs = [
                DatasetInput(Dataset(**dataset_fields(each)), [InputTag(CONTEXT_TAG, each.context)])
                for each in change.inputs
            ]
            if inputs:
                client.log_inputs(change.id, inputs)
            if change.status != "RUNNING":  # Last, so that a run that was cut off stays open.
                client.set_terminated(change.id, change.status, change.ended)


def dataset_fields(used: Input) -> dict[str, str]:
    return {
        "name": used.name,
        "digest": used.digest,
        "source_type": "local",
        "source": json.dumps({"uri": used.source}),
        "profile": json.dumps({"num_rows": used.rows}),
    }
