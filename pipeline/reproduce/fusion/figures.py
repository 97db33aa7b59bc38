"""The figures of the fusion paper. Scores come as a pair: genuine, then impostor."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from reidfuse.fusion import Trial
from reidfuse.fusion.density import estimate_log_density, make_score_grid
from reidfuse.fusion.normalizers import Logistic
from reidfuse.fusion.normalizers.logistic import MIN_RELATIVE_DENSITY
from reidfuse.fusion.weightings import PROPER
from reidfuse.pipeline.report.figures import COLORS, GENUINE_COLOR, IMPOSTOR_COLOR, create_figure

Scores = tuple[np.ndarray, np.ndarray]
CLASS_COLORS = (("genuine", GENUINE_COLOR), ("impostor", IMPOSTOR_COLOR))


def plot_overlap(scores: Scores, feature_name: str) -> Figure:
    """Figure 3: both densities, the threshold at their crossing, the two errors and the NCW."""
    figure, axes = create_figure()
    grid, genuine_density, impostor_density = _plot_densities(axes, scores, f"Distance of {feature_name}")
    threshold = _shade_errors(axes, grid, genuine_density, impostor_density)
    axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
    marker_height, overlap_bounds = (
        1.08 * max(genuine_density.max(), impostor_density.max()),
        [scores[1].min(), scores[0].max()],
    )
    axes.plot(
        overlap_bounds,
        [marker_height, marker_height],
        "|-",
        color=COLORS[0],
        markersize=10,
        label="non-confidence width",
    )
    axes.set_ylim(0, 1.05 * marker_height)
    axes.legend(loc="center right", fontsize=9)
    return figure


def plot_logistic(scores: Scores, feature_name: str) -> Figure:
    """Figure 4: the densities, the posterior that follows from them, and the line through their log ratio."""
    figure, (density_axes, posterior_axes, ratio_axes) = create_figure(9.6, 3.3, column_count=3)
    x_label = f"Distance of {feature_name}"
    grid, genuine_density, impostor_density = _plot_densities(density_axes, scores, x_label)
    log_ratio = estimate_log_density(scores[0], grid) - estimate_log_density(scores[1], grid)
    normalizer = Logistic().fit(*scores)
    # A normalizer that was fitted on constant scores has no slope or intercept.
    fitted_log_ratio = getattr(normalizer, "intercept_", 0) + getattr(normalizer, "slope_", 0) * grid
    is_fitted_region = (
        np.minimum(genuine_density / genuine_density.max(), impostor_density / impostor_density.max())
        > MIN_RELATIVE_DENSITY
    )
    panels = (
        (posterior_axes, expit, "P(genuine | distance)"),
        (ratio_axes, np.asarray, "Log of density ratio"),
    )
    for axes, transform, y_label in panels:
        axes.plot(grid, transform(log_ratio), color=COLORS[0], label="from the densities")
        axes.plot(grid, transform(fitted_log_ratio), color="black", linestyle="--", label="fitted")
        region_style = {"transform": axes.get_xaxis_transform(), "color": "#e6e9ee", "zorder": 0}
        axes.fill_between(grid, 0, 1, where=is_fitted_region, label="fitted region", **region_style)
        axes.set(xlabel=x_label, ylabel=y_label)
    ratio_axes.set_ylim(fitted_log_ratio.min() - 2, fitted_log_ratio.max() + 2)
    density_axes.set_ylim(top=1.3 * density_axes.get_ylim()[1])
    density_axes.legend(loc="upper right", fontsize=8)
    ratio_axes.legend(loc="lower left", fontsize=8)
    return figure


def plot_projection(features: Mapping[str, Scores]) -> Figure:
    """Figure 5: the joint density of two features, their marginals, and PROPER's projection."""
    genuine_count = len(next(iter(features.values()))[0])
    points = np.array([np.concatenate(scores) for scores in features.values()], np.float64)
    points -= points.mean(axis=1, keepdims=True)
    points /= np.maximum(points.std(axis=1, keepdims=True), 1e-12)
    is_genuine = np.arange(points.shape[1]) < genuine_count
    weights = PROPER().fit([Trial(points[:, None], is_genuine[None], ~is_genuine[None])]).weights_
    direction = weights / np.linalg.norm(weights)
    angle_label = f"φ = {np.degrees(np.arctan2(direction[1], direction[0])):.0f}°"

    figure = Figure((9.6, 4.6), layout="constrained")
    panels = figure.subplot_mosaic("t.p;jrp", width_ratios=(4, 1, 4.5), height_ratios=(1, 4))
    joint_axes, bin_edges = panels["j"], np.linspace(-4, 4, 81)
    bin_centers = (bin_edges[1:] + bin_edges[:-1]) / 2
    for (label, color), class_mask in zip(CLASS_COLORS, (is_genuine, ~is_genuine), strict=True):
        bin_counts = np.histogram2d(points[0, class_mask], points[1, class_mask], [bin_edges, bin_edges])[0]
        density = gaussian_filter(bin_counts / class_mask.sum(), 10 * class_mask.sum() ** (-1 / 6))
        levels = max(density.max(), 1e-9) * np.linspace(0.1, 0.9, 5)
        joint_axes.contour(bin_centers, bin_centers, density.T, levels, colors=color)
        joint_axes.plot([], [], color=color, label=label)
        panels["t"].plot(bin_centers, density.sum(axis=1), color=color)
        panels["r"].plot(density.sum(axis=0), bin_centers, color=color)
    joint_axes.axline(
        (0, 0), tuple(direction), color="black", linewidth=1.2, label=f"projection, {angle_label}"
    )
    x_label, y_label = (f"{name} (z-score)" for name in features)
    joint_axes.set(xlabel=x_label, ylabel=y_label, xlim=(-4, 4), ylim=(-4, 4))
    joint_axes.legend(loc="upper left", fontsize=8)
    panels["t"].set(xlim=(-4, 4), frame_on=False, xticks=[], yticks=[])
    panels["r"].set(ylim=(-4, 4), frame_on=False, xticks=[], yticks=[])

    projected_scores, axes = direction @ points, panels["p"]
    scores = projected_scores[is_genuine], projected_scores[~is_genuine]
    _shade_errors(axes, *_plot_densities(axes, scores, f"Projection at {angle_label}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(0, 1.25 * axes.get_ylim()[1])
    axes.legend(loc="upper right", fontsize=8)
    return figure


def plot_grid(nauc_matrix: np.ndarray, normalizers: Sequence[str], weightings: Sequence[str]) -> Figure:
    """Draw the nAUC of each normalizer with each weighting, the best in bold."""
    figure, axes = create_figure(7.6, 4.4)
    image = axes.imshow(nauc_matrix, cmap="Blues", aspect="auto")
    for (row, column), nauc in np.ndenumerate(nauc_matrix):
        color, font_weight = (
            "white" if image.norm(nauc) > 0.6 else "black",
            700 if nauc == nauc_matrix.max() else 400,
        )
        axes.text(
            column, row, f"{nauc:.3f}", ha="center", va="center", color=color, weight=font_weight, size=9
        )
    axes.set_xticks(range(len(weightings)), weightings)
    axes.set_yticks(range(len(normalizers)), normalizers)
    axes.set(xlabel="Weighting", ylabel="Normalizer")
    axes.grid(False)
    figure.colorbar(image, label="nAUC")
    return figure


def plot_weights(systems: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """Figure 9: each feature's mean weight, with a dot for each fold."""
    figure, axes = create_figure(8.4, 3.8)
    bar_width = 0.8 / len(systems)
    for index, (name, weights) in enumerate(systems.items()):
        weights_by_fold = np.array(list(weights.values()))
        positions = np.arange(len(weights)) + (index + 0.5) * bar_width - 0.4
        axes.bar(positions, weights_by_fold.mean(axis=1), bar_width, color=COLORS[index], label=name)
        axes.plot(positions, weights_by_fold, ".", color="black", markersize=2.5)
        axes.set_xticks(range(len(weights)), list(weights), fontsize=9)
    axes.set(ylabel="Weight")
    axes.grid(False, axis="x")
    axes.legend(fontsize=9)
    return figure


def _plot_densities(axes: Axes, scores: Scores, x_label: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid = make_score_grid(*scores)
    genuine_density, impostor_density = densities = [
        np.exp(estimate_log_density(class_scores, grid)) for class_scores in scores
    ]
    for (name, color), density in zip(CLASS_COLORS, densities, strict=True):
        axes.plot(grid, density, color=color, label=name)
    axes.set(xlabel=x_label, ylabel="Density")
    return grid, genuine_density, impostor_density


def _shade_errors(
    axes: Axes, grid: np.ndarray, genuine_density: np.ndarray, impostor_density: np.ndarray
) -> float:
    """Shade both errors at the threshold where their sum is least, and return it."""
    threshold = float(grid[np.cumsum(impostor_density - genuine_density).argmin()])
    fill_region = partial(axes.fill_between, grid, alpha=0.3)
    fill_region(impostor_density, where=grid <= threshold, color=IMPOSTOR_COLOR, label="false positives")
    fill_region(genuine_density, where=grid >= threshold, color=GENUINE_COLOR, label="false negatives")
    return threshold
