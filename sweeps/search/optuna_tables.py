"""Writes that Optuna's API lacks, made through its table models, each in one transaction.

The API cannot change a finished trial, give a running one its real times, or add a choice.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from optuna.distributions import BaseDistribution, distribution_to_json, json_to_distribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import RDBStorage
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.orm import Session

_PARTS: tuple[Any, ...] = (
    models.TrialParamModel,
    models.TrialValueModel,
    models.TrialIntermediateValueModel,
    models.TrialUserAttributeModel,
)


def overwrite_trial(
    storage: RDBStorage, study: int, number: int, was: TrialState, trial: FrozenTrial
) -> None:
    """Put a trial in the place of another. Attributes that it does not name stay."""
    with _transaction(storage) as session:
        rows = session.query(models.TrialModel).filter_by(study_id=study, number=number)
        row = rows.with_for_update().one()
        if row.state != was:
            raise UpdateFinishedTrialError(f"Another process has changed trial {number}.")
        for part in _PARTS:
            old = session.query(part).filter_by(trial_id=row.trial_id)
            if part is models.TrialUserAttributeModel:
                old = old.filter(part.key.in_(trial.user_attrs))
            old.delete(synchronize_session=False)
        _set_outcome(row, trial)
        session.add_all(_parts(row.trial_id, trial))


def append_trials(
    storage: RDBStorage, study: int, trials: Sequence[FrozenTrial], notes: Mapping[str, Any]
) -> None:
    """Fill an empty study with trials, and set its attributes."""
    with _transaction(storage) as session:
        rows = [models.TrialModel(study_id=study, number=n) for n in range(len(trials))]
        for row, trial in zip(rows, trials, strict=True):
            _set_outcome(row, trial)
        session.add_all(rows)
        session.flush()
        for row, trial in zip(rows, trials, strict=True):
            session.add_all(_parts(row.trial_id, trial))
        _set_notes(session, study, notes)


def set_study_attributes(storage: RDBStorage, study: int, notes: Mapping[str, Any]) -> None:
    with _transaction(storage) as session:
        _set_notes(session, study, notes)


def set_distributions(
    storage: RDBStorage, study: int, distributions: Mapping[str, BaseDistribution]
) -> None:
    """Describe the parameters of all of a study's trials anew. Their values stay."""
    with _transaction(storage) as session:
        rows = session.query(models.TrialParamModel).join(models.TrialModel)
        for row in rows.filter(models.TrialModel.study_id == study):
            value = json_to_distribution(row.distribution_json).to_external_repr(row.param_value)
            row.param_value = distributions[row.param_name].to_internal_repr(value)
            row.distribution_json = distribution_to_json(distributions[row.param_name])


@contextmanager
def _transaction(storage: RDBStorage) -> Iterator[Session]:
    with Session(storage.engine) as session, session.begin():
        yield session


def _set_outcome(row: models.TrialModel, trial: FrozenTrial) -> None:
    row.state = trial.state
    row.datetime_start, row.datetime_complete = trial.datetime_start, trial.datetime_complete


def _set_notes(session: Session, study: int, notes: Mapping[str, Any]) -> None:
    note = models.StudyUserAttributeModel
    old = session.query(note).filter(note.study_id == study, note.key.in_(notes))
    old.delete(synchronize_session=False)
    session.add_all(note(study_id=study, key=k, value_json=json.dumps(v)) for k, v in notes.items())


def _parts(row: int, trial: FrozenTrial) -> Iterator[Any]:
    for name, distribution in trial.distributions.items():
        yield models.TrialParamModel(
            trial_id=row,
            param_name=name,
            param_value=distribution.to_internal_repr(trial.params[name]),
            distribution_json=distribution_to_json(distribution),
        )
    if trial.value is not None:
        value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
        yield models.TrialValueModel(trial_id=row, objective=0, value=value, value_type=kind)
    check = models.TrialIntermediateValueModel
    for step, score in trial.intermediate_values.items():
        value, sort = check.intermediate_value_to_stored_repr(score)
        yield check(trial_id=row, step=step, intermediate_value=value, intermediate_value_type=sort)
    for key, note in trial.user_attrs.items():
        yield models.TrialUserAttributeModel(trial_id=row, key=key, value_json=json.dumps(note))
