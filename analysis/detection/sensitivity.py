"""Shows AUROC by λ, t, β, noise and training size (Wang et al. 2023, Tables 7, 9, Figure 6)."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import (
    at_defaults,
    beta_ends,
    over_seeds,
    tidy_table,
    varying,
)
from oodsweep.analysis.detection.losses import KEYS, LOSS
from oodsweep.analysis.detection.paper import FRR95, beside
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.scale import PERCENT
from oodsweep.analysis.style import columns_of, panel_grid
from oodsweep.core.calibration.setting import AXES

AUROC = ("auroc", "AUROC (%)")


def sensitivity_section(results: DetectionResults, losses: pd.DataFrame) -> Section:
    """Draw test AUROC against each setting that varies. `losses` is from `loss_table`."""
    table = results.table.rename(columns={"ood": "set"})
    table = table.drop_duplicates([*DETECTOR, "seed", "set", *AXES])  # Other options: the first.
    mixed = at_defaults(table[table["detector"] == "diffusion_maha"], "size", "noise", "beta", "s")
    plain = table.loc[table["detector"] == "diffusion", [*KEYS, "seed", "auroc"]]
    plain = plain.astype(losses[KEYS].dtypes.to_dict())
    trainings = losses.merge(plain, on=[*KEYS, "seed"], how="left", validate="1:1")
    items = [
        *_by_lambda(results, mixed),
        *_heat_map(mixed, results.layout),
        *_by_training(results, at_defaults(trainings, "size", "noise", "s", "t"), "beta"),
        *_by_training(results, at_defaults(trainings, "size", "beta", "s", "t"), "noise"),
        *_by_size(results),
    ]
    text = (
        "Test scores across settings, to show how much each matters. A setting picked from these "
        "would be chosen on test data. What a figure does not vary is held at the largest size "
        "and s, and at the values nearest the defaults."
    )
    return Section("Effect of the settings", text, items)


def _by_lambda(results: DetectionResults, mixed: pd.DataFrame) -> list[Table | Plot]:
    """Draw AUROC against λ. `mixed` has the rows of `diffusion_maha`, which mixes two scores."""
    chosen = results.table[results.table["selected"]].query("detector == 'diffusion_maha'")
    step = ["id", "model", "t"]
    steps = pd.concat([at_defaults(mixed, "t")[step], chosen[step]]).drop_duplicates()
    rows = varying(mixed.merge(steps), "lambda", step).sort_values([*step, "lambda"], kind="stable")
    if rows.empty:
        return []
    frame = over_seeds(rows, [*KEYS[:-1], "lambda", "set"], ["auroc", "far95", "frr95"])
    caption = (
        "diffusion_maha against λ, the weight of the reconstruction loss, at the t nearest 700 "
        "and at each t that was selected."
    )
    plot = panels.line_plot(
        "auroc_by_lambda",
        frame.assign(**{"lambda": frame["lambda"].map("{:g}".format)}),
        caption,
        x=("lambda", "λ"),
        y=AUROC,
        styles=panels.set_styles(results),
        layout=results.layout,
        panels=step,
    )
    frame, source = beside(results, frame, 7, ["lambda"])
    if source:
        # The paper's numbers belong beside the t nearest its own alone.
        others = frame.index.difference(at_defaults(frame, "t").index)
        frame.loc[others, frame.columns.str.startswith("quoted_")] = np.nan
        source += " The paper mixes raw terms, so its λ differs from that of standardised ones."
        source += f" {FRR95}"
    return [plot, Table(plot.name, frame, caption + source)]


def _heat_map(mixed: pd.DataFrame, layout: Layout) -> list[Table | Plot]:
    """Draw the mean AUROC for each t and λ, if both vary."""
    rows = varying(varying(mixed, "t"), "lambda")
    if rows.empty:
        return []
    keys = [*KEYS[:-1], "lambda"]
    per_seed = rows.groupby([*keys, "seed"], dropna=False, as_index=False).agg(
        auroc=("auroc", "mean"), selected=("selected", "any")
    )
    picks = per_seed.groupby(keys, dropna=False, as_index=False)["selected"].sum()
    frame = over_seeds(per_seed, keys, ["auroc"]).merge(picks, on=keys)
    frame = frame.rename(columns={"selected": "seeds_selected"})
    groups, note = panels.split_panels(frame, ["id", "model"])
    figure, all_axes = panel_grid(len(groups), layout)
    for axes, (heading, part) in zip(all_axes, groups, strict=True):
        scores = part.pivot(index="t", columns="lambda", values="auroc")
        axes.imshow(scores, cmap="Blues", aspect="auto", origin="lower")
        # The numbers are smaller than other text where their cells have no room.
        points = 72 * (figure.get_figwidth() / columns_of(axes) - 0.8) / scores.shape[1]
        size = min(layout.font_size, points / 3, 130 / scores.shape[0])
        dark = part["auroc"].min() + 0.6 * np.ptp(part["auroc"])
        for row in part.dropna(subset=["t", "lambda"]).to_dict("records"):
            x, y = scores.columns.get_loc(row["lambda"]), scores.index.get_loc(row["t"])
            colour = "white" if row["auroc"] > dark else "black"
            axes.text(
                x, y, PERCENT.show(row["auroc"]), ha="center", va="center", size=size, color=colour
            )
            if row["seeds_selected"]:
                corner = (x - 0.48, y - 0.48)
                axes.add_patch(Rectangle(corner, 0.96, 0.96, fill=False, color="#D55E00", lw=2))
        axes.set_xticks(range(scores.shape[1]), [f"{value:g}" for value in scores.columns])
        axes.set_yticks(range(scores.shape[0]), [str(value) for value in scores.index])
        axes.set(xlabel="λ", ylabel="Diffusion step t")
        axes.set_title(heading)
    caption = "Mean AUROC of diffusion_maha over the OOD sets, by t and λ."
    outlines = " Outlined settings were selected for some seed, if any was at this s, β and noise."
    name = "auroc_by_t_and_lambda"
    return [Plot(name, figure, caption + outlines + note), Table(name, frame, caption, shown=False)]


def _by_training(
    results: DetectionResults, trainings: pd.DataFrame, column: str
) -> list[Table | Plot]:
    """Draw the loss and AUROC of `diffusion` against `beta` or `noise`."""
    rows = varying(trainings, column)
    if rows.empty:
        return []
    if column == "beta":
        rows = rows.sort_values("beta", key=lambda texts: texts.map(beta_ends), kind="stable")
    frame = over_seeds(rows.sort_values(["id", "model"], kind="stable"), KEYS, ["loss", "auroc"])
    groups, note = panels.split_panels(frame, ["id", "model"])
    measures = [LOSS, AUROC] if frame["auroc"].notna().any() else [LOSS]
    count = len(measures)
    figure, all_axes = panel_grid(count * len(groups), results.layout, columns=count)
    label = "β schedule" if column == "beta" else "noise placement"
    for axes, ((heading, part), measure) in zip(all_axes, product(groups, measures), strict=True):
        panels.draw_lines(axes, part, (column, label), measure, panels.set_styles(results))
        axes.set_title(heading)
    legend_below(figure)
    name, caption = f"by_{column}", f"Reconstruction loss and its AUROC, by {label}."
    frame, source = beside(results, frame, 9, ["beta"]) if column == "beta" else (frame, "")
    bars = panels.SPREAD * bool(frame["seeds"].max() > 1)
    return [Plot(name, figure, caption + bars + note), Table(name, frame, caption + source)]


def _by_size(results: DetectionResults) -> list[Table | Plot]:
    """Draw each detector's AUROC against its training size."""
    frame = varying(results.ranking, "size", by=DETECTOR[:3]).sort_values(DETECTOR)
    if frame.empty:
        return []
    frame = frame[[*DETECTOR, "seeds", "auroc", "auroc_sd", "far95", "far95_sd"]]
    labels = list(map(results.label, frame["model"], frame["detector"]))
    order = list(map(results.place, frame["model"], frame["detector"]))
    drawn = frame.assign(label=labels, order=order)
    caption = "K-shot: mean AUROC over the OOD sets, with the settings selected at each size."
    plot = panels.line_plot(
        "auroc_by_size",
        drawn.sort_values("order", kind="stable"),
        caption,
        x=("size", "ID training examples"),
        y=AUROC,
        styles=panels.detector_styles(results),
        layout=results.layout,
        series="label",
        panels=["id"],
        log=True,
    )
    return [plot, tidy_table(plot.name, frame, caption)]
