"""Draw the README's picture: the true, raw and estimated largest gap, as the sample shrinks.

    python benchmarks/estimate_picture.py

Each line is the median over many samples of one real truth, and its band holds the middle half.
"""

from pathlib import Path

from estimate import largest_gaps, real_truths
from matplotlib.figure import Figure

PROFILE = ("counts", "sex race", "medium")
SIZES = (50_000, 20_000, 10_000, 5_000, 2_000, 1_000, 500)
SAMPLES = 300
PICTURE = Path(__file__).parents[1] / "docs" / "estimate.png"

# Each line's label, colour and style. The colours are Okabe and Ito's, for colour-blind readers.
LINES = {
    "raw": ("raw score", "#D55E00", "s-"),
    "estimate": ("fairsect's estimate", "#0072B2", "o-"),
    "true": ("true score", "#000000", "--"),
}
# The labels of lines that end close together are moved apart by this many points.
LABEL_OFFSETS = {"raw": 0, "estimate": -6, "true": 5}


def main() -> None:
    gaps = largest_gaps(list(real_truths([PROFILE])), SIZES, SAMPLES).groupby("people")
    print(gaps[list(LINES)].median().round(3))

    figure = Figure(figsize=(6.4, 2.3), dpi=160, layout="constrained")
    axes = figure.subplots()
    for column, (label, colour, style) in LINES.items():
        low, median, high = (gaps[column].quantile(level) for level in (0.25, 0.5, 0.75))
        axes.fill_between(median.index, low, high, color=colour, alpha=0.13, linewidth=0)
        axes.plot(median, style, color=colour, markersize=3.5)
        end = min(SIZES), median[min(SIZES)]
        offset = 7, LABEL_OFFSETS[column]
        axes.annotate(label, end, offset, textcoords="offset points", color=colour, va="center")
    axes.set(xscale="log", xlabel="people in the sample", ylabel="largest gap", ylim=(0, None))
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.minorticks_off()
    axes.invert_xaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE, metadata={"Software": None})


if __name__ == "__main__":
    main()
