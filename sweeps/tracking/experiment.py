"""Reading and writing the runs of one MLflow experiment, through MLflow's client."""

import json
import math
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from oodsweep.sweeps.tracking.entries import KEY_TAG, NAME_TAG, Entry, Input

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import DatasetInput


class StoppedError(Exception):
    """A write was given up between two runs, because the sync was told to stop."""


class Experiment:
    """Our runs in an experiment. The tracker says what they should hold, and this makes it so.

    A run is created together with its key tag, and is marked as ended only once all else is
    written. So after a kill at any moment, the next sync finds the run and completes it.

    Args:
        client: MLflow's client, for a server or for the run folder's database.
        experiment_id: The experiment's ID.
        scope: Tags that every one of our runs has. Runs without them are left alone.
        stopping: Once this is set, `write` raises `StoppedError`.

    Attributes:
        held: What each of our runs holds, by its key. `scores` has each metric's latest value.
    """

    def __init__(
        self,
        client: "MlflowClient",
        experiment_id: str,
        scope: Mapping[str, str],
        stopping: threading.Event,
    ) -> None:
        self.id, self._client, self._scope, self._stopping = experiment_id, client, scope, stopping
        self.held = {entry.key: entry for entry in self._read() if KEY_TAG in entry.tags}

    def steps(self, key: str, metric: str) -> set[int]:
        """The steps at which a run's metric already has a value."""
        return {point.step for point in self._client.get_metric_history(self.held[key].id, metric)}

    def write(self, entries: Iterable[Entry]) -> None:
        """Create the runs that are missing, and add to the others whatever they lack."""
        for entry in entries:
            if self._stopping.is_set():
                raise StoppedError
            entry.tags |= self._scope
            if entry.key not in self.held:
                self.held[entry.key] = self._create(entry)
            self._update(self.held[entry.key], entry)

    def _read(self) -> Iterator[Entry]:
        condition = " and ".join(f"tags.`{tag}` = '{text}'" for tag, text in self._scope.items())
        token = None
        while True:
            page = self._client.search_runs([self.id], condition, page_token=token)
            for run in page:
                info, data = run.info, run.data
                sets = [each.dataset for each in run.inputs.dataset_inputs] if run.inputs else []
                yield Entry(
                    *(info.run_name, info.status, info.start_time, info.end_time),
                    *(data.tags, data.params, data.metrics),
                    inputs=[Input(each.name, each.digest) for each in sets],
                    id=info.run_id,
                )
            token = page.token
            if not token:
                return

    def _create(self, entry: Entry) -> Entry:
        """Make a run with the entry's name and tags. Returns what it then holds."""
        tags = {name: text for name, text in entry.tags.items() if text}
        run = self._client.create_run(self.id, entry.started, tags, entry.name)
        return Entry(entry.name, "RUNNING", entry.started, None, tags, id=run.info.run_id)

    def _update(self, held: Entry, entry: Entry) -> None:
        """Write what the run lacks of `entry`, and note it in `held`.

        A parameter that the run has is left as it is, since MLflow cannot change one. Curves are
        written whole: the tracker has already left out the points that the run has.
        """
        from mlflow.entities import Metric, Param, RunTag

        tags = {name: text for name, text in entry.tags.items() if held.tags.get(name, "") != text}
        params = [Param(n, text) for n, text in entry.params.items() if n not in held.params]
        inputs = [_dataset_input(each) for each in entry.inputs if each not in held.inputs]
        client, now = self._client, int(1000 * time.time())
        metrics = [
            Metric(name, value, now, 0)
            for name, value in entry.scores.items()
            if not _same(held.scores.get(name), value)
        ]
        for name, curve in entry.curves.items():
            metrics += [Metric(name, value, now, step) for step, value in curve.items()]

        if held.status != "RUNNING" and (metrics or inputs or entry.status == "RUNNING"):
            held.status = "RUNNING"
            client.update_run(held.id, held.status)
        # These two come before the tags, which tell the next sync that they are done.
        if NAME_TAG in tags and held.name == held.tags.get(NAME_TAG):
            held.name = tags[NAME_TAG]
            client.update_run(held.id, name=held.name)
        if tags or held.status == "RUNNING":
            for name, text in entry.files.items():
                client.log_text(held.id, text, name)
        for name in (name for name, text in tags.items() if not text):
            client.delete_tag(held.id, name)
        client.log_batch(held.id, metrics, params, [RunTag(n, t) for n, t in tags.items() if t])
        if inputs:
            client.log_inputs(held.id, inputs)
        if entry.status != "RUNNING" and (entry.status, entry.ended) != (held.status, held.ended):
            client.set_terminated(held.id, entry.status, entry.ended)

        held.status, held.ended = entry.status, entry.ended
        held.tags |= tags
        held.params |= entry.params
        held.scores |= entry.scores
        held.inputs = list({*held.inputs, *entry.inputs})


def _same(held: float | None, value: float) -> bool:
    """Whether a metric already has this value. NaN counts as equal to NaN."""
    return held is not None and (held == value or (math.isnan(held) and math.isnan(value)))


def _dataset_input(used: Input) -> "DatasetInput":
    from mlflow.entities import Dataset, DatasetInput, InputTag

    source, profile = json.dumps({"uri": used.source}), json.dumps({"num_rows": used.rows})
    dataset = Dataset(used.name, used.digest, "local", source, profile=profile)
    return DatasetInput(dataset, [InputTag("mlflow.data.context", used.context)])
