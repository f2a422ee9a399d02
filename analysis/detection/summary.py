"""Writes the first screen of a detection report."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from oodsweep.analysis.content import Summary
from oodsweep.analysis.detection.findings import lead_of, name_of, trivial_places
from oodsweep.analysis.detection.open_set import OpenSet
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults, describe
from oodsweep.analysis.detection.uncertainty import LEADS, MEAN, TIE, Uncertainty
from oodsweep.analysis.prose import counted, listed
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.calibration import BASELINES

MOST_SETS = 3


def summary(results: DetectionResults, uncertainty: Uncertainty, open_set: OpenSet) -> Summary:
    """Say which detector to use and how sure that is. With several ID sets, only briefly."""
    made = Summary()
    for id_set, recommended in list(results.recommended.items())[:MOST_SETS]:
        each, single = recommended.detector, len(results.recommended) == 1
        key = pd.Series(describe(each))[DETECTOR]
        own = (uncertainty.intervals[DETECTOR] == key).all(axis=1)
        row = uncertainty.intervals[own & (uncertainty.intervals["ood"] == MEAN)].iloc[0]
        auroc, low, high = map(PERCENT.show, row[["auroc", "low", "high"]])
        advice = "nothing was chosen. The default is" if recommended.by_default else "use"
        made.answer.append(
            f"For {id_set}, {advice} {name_of(results, key)}: test AUROC {auroc} "
            f"(95% interval {low} to {high})."
        )
        if single:
            made.answer.extend(_against_baselines(results, uncertainty, key))
        means = open_set.means(each)
        if single and means is not None:
            rates = means["accuracy"], means["id_rejected"], means["unknown_accepted"]
            right, rejected, accepted = map(PERCENT.show, rates)
            made.answer.append(
                f"It labels {right}% of known rows rightly. Its threshold rejects {rejected}% of "
                f"them, and accepts {accepted}% of unknown ones."
            )
        if single:
            made.answer.append(recommended.reason)
            made.certainty.extend(lead_of(results, uncertainty, id_set))
    first = next(iter(results.recommended.values())).detector
    seeds = len({each.seed for each in results.selected})
    drawn = " and draw of unknown classes" * results.draws_classes(first.id)
    made.certainty.append(
        f"Intervals are over the test texts. Differences also allow for the "
        f"{counted(seeds, 'seed')}."
        if seeds > 1
        else f"Intervals are over the test texts, for a single seed{drawn}."
    )
    trivial = trivial_places(results)
    if trivial:
        made.certainty.append(f"A baseline without a model does as well on {listed(trivial, 4)}.")
    option = " --id SET" * (len(results.recommended) > 1)
    final = ", fitted on all classes" * results.draws_classes(first.id)
    made.next_steps.append(f"`oodsweep export DIR --to model{option}` saves it{final}.")
    if first.dev_auroc is None and len(results.ranking) > 3:
        made.next_steps.append("To choose on data, give `ood_dev` or `hold_out: {share: 0.25}`.")
    elif seeds == 1:
        made.next_steps.append("Add seeds before you rely on a small difference.")
    figure = "detectors" if open_set.means(first) is None else "open_set"
    return replace(made, figure=f"{figure}_{first.id}")


def _against_baselines(
    results: DetectionResults, uncertainty: Uncertainty, detector: pd.Series
) -> Iterator[str]:
    """Compare a detector with the better on test of the baselines that have no model."""
    if detector["detector"] in BASELINES:
        return
    pairs = uncertainty.differences
    pairs = pairs[(pairs["id"] == detector["id"]) & (pairs["size"] == detector["size"])]
    own = detector["model"], detector["detector"]
    # The pairs are in the order of the ranking, so the first with a baseline has the better one.
    for pair in pairs.to_dict("records"):
        first, second = (
            (pair["model"], pair["detector"]),
            (pair["other_model"], pair["other_detector"]),
        )
        baseline = second if first == own else first
        if own in (first, second) and baseline[1] in BASELINES:
            gap, low, high = (PERCENT.show(pair[end]) for end in ("difference", "low", "high"))
            doubt = {LEADS: "", TIE: ": a tie"}.get(pair["verdict"], f": {pair['verdict']}")
            yield (
                f"That is {gap} points {'above' if first == own else 'below'} {baseline[1]}, the "
                f"best baseline without a model (95% interval {low} to {high}){doubt}."
            )
            return
