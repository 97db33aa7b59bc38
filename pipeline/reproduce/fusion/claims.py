"""The systems, published results and claims of the fusion paper, and the evaluation of the claims."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]

NORMALIZERS = ("likelihood-ratio", "logistic", "far", "minmax", "zscore", "decimal", "double-sigmoid", "tanh")
WEIGHTINGS = ("equal", "eer", "rank1", "rank10", "nauc", "dprime", "ncw", "proper")
CELLS = tuple(f"{normalizer}+{weighting}" for normalizer in NORMALIZERS for weighting in WEIGHTINGS)
LEARNERS = ("kissme", "klfda")
FEATURE_SUBSETS = {
    "color": ("lab", "bvt", "whsv", "whsv-sdalf"),
    "texture": ("lbp", "mr8"),
    "color-texture": ("lab", "bvt", "whsv", "whsv-sdalf", "lbp", "mr8"),
    "elf-self": ("elf", "self"),
}
RECOMMENDED_CELL = "likelihood-ratio+proper"

# On VIPeR: nAUC, and where the paper gives them the expected rank and the standard deviation of the rank.
PUBLISHED_RESULTS = {
    "likelihood-ratio+ncw": (0.932, "22.4 (31.9)"),
    RECOMMENDED_CELL: (0.942, "19.2 (29.7)"),
    "kissme+fusion": (0.972, ""),
    "klfda+fusion": (0.973, ""),
}


def find_best_cell(rows: Sequence[Row]) -> str:
    """Return the name of the grid's cell with the highest nAUC."""
    return str(max((row for row in rows if row["name"] in CELLS), key=lambda row: row["nauc"])["name"])


def evaluate_claims(rows: Sequence[Row], features: Sequence[Row]) -> list[Row]:
    """Test each claim about accuracy on nAUC, fold by fold, against the best baseline that it names."""
    rows_by_name = {row["name"]: row for row in (*rows, *features)}

    def find_best_name(names: Iterable[str], excluded_name: str = "") -> str:
        return max(
            (name for name in names if name != excluded_name), key=lambda name: rows_by_name[name]["nauc"]
        )

    proper_cells = [f"{normalizer}+proper" for normalizer in NORMALIZERS]
    lowest_proper_cell = min(proper_cells, key=lambda name: rows_by_name[name]["nauc"])
    other_weighting_cells = [
        f"likelihood-ratio+{weighting}" for weighting in WEIGHTINGS if weighting != "proper"
    ]
    ncw_cell, fused_system = "likelihood-ratio+ncw", "kissme+fusion"
    best_cell = find_best_name(CELLS, RECOMMENDED_CELL)
    best_normalizer = find_best_name(proper_cells, RECOMMENDED_CELL)
    best_feature = find_best_name(feature["name"] for feature in features)
    best_kissme = find_best_name(f"kissme-{name}" for name in FEATURE_SUBSETS)
    best_klfda = find_best_name(f"klfda-{name}" for name in ("concatenated", *FEATURE_SUBSETS))
    concatenated_system = "kissme-concatenated"
    claims = [
        ("The likelihood ratio with PROPER is the best of the 64 cells", RECOMMENDED_CELL, best_cell),
        ("With PROPER, every normalizer beats every single feature", lowest_proper_cell, best_feature),
        ("With PROPER, the likelihood ratio is the best normalizer", RECOMMENDED_CELL, best_normalizer),
        ("PROPER beats NCW", RECOMMENDED_CELL, ncw_cell),
        (
            "With the likelihood ratio, PROPER is the best weighting",
            RECOMMENDED_CELL,
            find_best_name(other_weighting_cells),
        ),
        (
            "NCW is the best of the other weightings",
            ncw_cell,
            find_best_name(other_weighting_cells, ncw_cell),
        ),
        (
            "Score fusion without learning beats KISSME on the concatenation",
            RECOMMENDED_CELL,
            concatenated_system,
        ),
        ("KISSME on some subset beats score fusion", best_kissme, RECOMMENDED_CELL),
        ("Per-group learning beats concatenation, for KISSME", fused_system, concatenated_system),
        ("Per-group learning beats concatenation, for kLFDA", "klfda+fusion", "klfda-concatenated"),
        ("KISSME per group beats kLFDA on the concatenation and on any subset", fused_system, best_klfda),
        ("MSCR, PCHR and SDC add to KISSME per group", fused_system, "kissme-vectors-fused"),
    ]
    return [
        {"claim": claim} | compare_systems(*(rows_by_name[name] for name in names))
        for claim, *names in claims
    ]


def compare_systems(system: Row, baseline: Row) -> Row:
    """Return the mean nAUC difference over folds. It is "unclear" if within its standard deviation."""
    system_naucs, baseline_naucs = (
        np.array([fold["nauc"] for fold in row["folds"]]) for row in (system, baseline)
    )
    differences = system_naucs - baseline_naucs
    mean_difference, standard_deviation = (
        float(differences.mean()),
        float(differences.std(ddof=min(1, len(differences) - 1))),
    )
    is_unclear = abs(mean_difference) <= standard_deviation
    return {
        "system": system["name"],
        "rival": baseline["name"],
        "lead": mean_difference,
        "spread": standard_deviation,
        "folds_won": int((differences > 0).sum()),
        "verdict": "unclear" if is_unclear else "holds" if mean_difference > 0 else "fails",
    }
