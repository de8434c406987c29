"""`segfcm score LABELS TRUTH`: compare two label maps."""

import json
from pathlib import Path

from segfcm.cli.console import say, table
from segfcm.cli.flags import Parser
from segfcm.errors import InputError


def run(words: list[str]) -> int:
    parser = Parser("score", "Compare a label map with the truth, after matching their labels.")
    parser.add_argument("labels", type=Path, metavar="LABELS")
    parser.add_argument("truth", type=Path, metavar="TRUTH")
    parser.add_argument("--json", action="store_true", help="Print the scores as JSON.")
    flags = parser.parse_args(words)

    from segfcm import io, metrics

    labels, truth = io.read_labels(flags.labels), io.read_labels(flags.truth)
    for path, image in ((flags.labels, labels), (flags.truth, truth)):
        if image.channels > 1:
            raise InputError(f"{path}: has {image.channels} channels; give a map of label numbers")
    aligned, spacing = io.align(labels, truth, nearest=True), truth.spacing or labels.spacing
    try:
        scores = metrics.score(aligned, truth.array, spacing=spacing)
    except InputError as error:
        raise InputError(f"{flags.labels} against {flags.truth}: {error}") from error
    if flags.json:
        print(json.dumps(scores.as_dict(), indent=2))
        return 0
    rows = [["truth", "label", "Dice", "Jaccard", "precision", "recall"]]
    rows[0].append("HD95 (mm)" if spacing else "HD95 (pixels)")
    for each in scores.classes:
        overlaps = (each.dice, each.jaccard, each.precision, each.recall)
        label, distance = ("-", "-")
        if each.label is not None:
            label, distance = str(each.label), f"{each.hausdorff95:.2f}"
        rows.append([str(each.truth), label, *(f"{value:.4f}" for value in overlaps), distance])
    table(rows, left=2)
    say(
        f"Mean Dice {scores.mean_dice:.4f}, Rand index {scores.rand_index:.4f}, "
        f"covering {scores.covering:.4f}, VI {scores.variation_of_information:.4f} bits"
    )
    return 0
