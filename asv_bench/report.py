"""Write the manual's tables of speed and the README's chart from asv's latest results.

A family's page names its benchmark classes in a comment, as in `<!-- results of kmeans.KMeansFit -->`.

python -m asv_bench.report
"""

import argparse
import ast
import itertools
import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from .benchmarks.headline import COLD_START, HEADLINES, TRACKS, WARM_START

ROOT = Path(__file__).parents[1]
NAMES = {
    "sklearn": "scikit-learn",
    "sklearnex": "scikit-learn-intelex",
    "xgboost": "XGBoost",
    "lightgbm": "LightGBM",
    "scipy": "SciPy",
    "stock": "the stock search",
    "linkage": "fastcluster",
    "linkage_vector": "fastcluster",
}
WIN, LOSS = "#2166ac", "#c2410c"
GENERATED = re.compile(r"(?<=<!-- results: written by `make bench-report` -->\n).*(?=<!-- end of results -->)", re.S)
OF_CLASSES = re.compile(r"(<!-- results of ([\w. ]+) -->\n).*?(?=<!-- end of results -->)", re.S)


class Row(NamedTuple):
    label: str
    peer: str
    seconds: tuple  # each of these is ours, then the peer's
    quality: tuple
    memory: tuple

    @property
    def ratio(self):
        return self.seconds[1] / self.seconds[0]


def latest_run(folder):
    runs = [path for path in folder.glob("*/*.json") if path.name != "machine.json"]
    if not runs:
        raise SystemExit(f"{folder} holds no results. Run `make bench-headline` first.")
    return json.loads(max(runs, key=lambda path: path.stat().st_mtime).read_text())


def values(run):
    """{benchmark: {case: {library: value}}}, without what was skipped or failed."""
    found = defaultdict(lambda: defaultdict(dict))
    for benchmark, columns in run["results"].items():
        record = dict(zip(run["result_columns"], columns, strict=False))  # asv drops trailing empty columns
        if len(record.get("params") or ()) != 2 or not record["result"]:
            continue
        for (case, library), value in zip(itertools.product(*record["params"]), record["result"], strict=True):
            if value is not None and not math.isnan(value):
                found[benchmark][ast.literal_eval(case)][ast.literal_eval(library)] = value
    return found


def fastest_peer(times):
    """Of those that were run, whichever it is. None if either side is missing."""
    return min(times.keys() - {"skmlx"}, key=times.get, default=None) if "skmlx" in times else None


def compare(headline, found):
    times = found[headline.benchmark][headline.case]
    if not (peer := fastest_peer(times)):
        return None
    measures = [times, *(found[track][headline.case] for track in headline.tracks()), {}, {}][:3]
    return Row(headline.label, NAMES.get(peer, peer), *((each.get("skmlx"), each.get(peer)) for each in measures))


def significant(value, digits):
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def show_duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{significant(seconds * scale, 3)} {unit}"


def show_megabytes(n_bytes):
    return significant(round(n_bytes / 1e6, 1), 3)


def show_ratio(ratio):
    """With enough digits that a loss never reads as 1.0."""
    return f"{math.floor(ratio * 100) / 100:.2f}" if ratio < 1 else f"{ratio:.1f}" if ratio < 9.95 else f"{ratio:.0f}"


def _both(pair, show):
    return "" if None in pair else "; ".join(map(show, pair))


def _table(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _measured(run):
    machine = run["params"]
    cores = f"{machine['num_cpu']} cores of {machine['cpu']} ({machine['arch']})"
    return f"Measured at commit `{run['commit_hash'][:7]}` on {cores}"


def _time_cell(times):
    if not (peer := fastest_peer(times)):
        return show_duration(times["skmlx"]) if "skmlx" in times else ""
    ratio = times[peer] / times["skmlx"]
    verdict = f"{show_ratio(ratio)}x {NAMES.get(peer, peer)}"
    return f"{show_duration(times['skmlx'])}, {f'**{verdict}, a loss**' if ratio < 1 else verdict}"


def family_table(run, found, classes):
    """A row for each case and a column for each timed method. None if the run has only headline cases of them."""
    own = {name: cases for name, cases in found.items() if name.rpartition(".")[0] in classes and cases}
    timed = sorted((name for name in own if ".time_" in name), key=lambda name: (not name.endswith("_fit"), name))
    in_headline = {(headline.benchmark, headline.case) for headline in HEADLINES}
    cells = {(name, case): _time_cell(times) for name in timed for case, times in own[name].items() if times}
    if cells.keys() <= in_headline:
        return None
    cells |= dict.fromkeys(cells.keys() & in_headline, "[headline](performance.md#results)")
    columns = defaultdict(list)
    for name in timed:
        columns[name.partition(".time_")[2].replace("_", " ").capitalize()].append(name)

    def row(case):
        first = next(name for name in timed if (name, case) in cells)
        peer = (first, case) not in in_headline and fastest_peer(own[first][case])
        quality, memory = (own.get(f"{first.rpartition('.')[0]}.{track}", {}).get(case, {}) for track in TRACKS)
        return [
            f"`{case}`",
            *("".join(cells.get((name, case), "") for name in names) for names in columns.values()),
            _both((quality.get("skmlx"), quality.get(peer)), lambda value: significant(value, 4)),
            _both((memory.get("skmlx"), memory.get(peer)), show_megabytes),
        ]

    header = ["Case", *columns, "Quality: skmlx; peer", "MB: skmlx; peer"]
    rows = [row(case) for case in dict.fromkeys(case for _, case in cells)]
    header, *rows = zip(*(column for column in zip(header, *rows, strict=True) if any(column[1:])), strict=True)
    legend = "Each cell has our time and the fastest peer's over it; see the [method](performance.md#method)."
    return f"\n{_measured(run)}.\n{legend}\n\n{_table(header, rows)}\n\n"


def tables(run, found, rows, missing):
    parts = [
        f"{_measured(run)}. skmlx loses {sum(row.ratio < 1 for row in rows)} of these {len(rows)} cases.",
        _table(
            ["Work", "skmlx", "Fastest peer", "Ratio", "Quality: skmlx; peer", "Memory in MB: skmlx; peer"],
            [
                [
                    row.label,
                    show_duration(row.seconds[0]),
                    f"{show_duration(row.seconds[1])}, {row.peer}",
                    f"**{show_ratio(row.ratio)}, a loss**" if row.ratio < 1 else show_ratio(row.ratio),
                    _both(row.quality, lambda value: significant(value, 4)),
                    _both(row.memory, show_megabytes),
                ]
                for row in rows
            ],
        ),
    ]
    if missing:
        parts.append(f"Not measured: {'; '.join(missing)}.")
    starts = {
        family: (found[COLD_START][family].get("skmlx"), warm.get("skmlx"), warm.get("sklearn"))
        for family, warm in found[WARM_START].items()
    }
    if starts:
        cells = [[family, *("" if t is None else f"{t:.1f}" for t in times)] for family, times in starts.items()]
        parts.append("Seconds for a whole process that imports a family, fits a model to 500 rows and uses it:")
        parts.append(_table(["Family", "Empty cache", "Warm cache", "scikit-learn"], cells))
    return "\n" + "\n\n".join(parts) + "\n\n"


def chart(rows, n_cores):
    """Bars grow from a ratio of 1 on a logarithmic axis, so half the speed is as long as twice the speed."""
    rows = sorted(rows, key=lambda row: row.ratio)
    figure = Figure(figsize=(9, 1.1 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for position, row in enumerate(rows):
        colour = LOSS if row.ratio < 1 else WIN
        axes.barh(position, row.ratio - 1, left=1, height=0.7, color=colour)
        note = f"{show_ratio(row.ratio)}x {row.peer}"
        axes.annotate(note, (max(row.ratio, 1), position), (4, 0), textcoords="offset points", va="center", c=colour)
    low, high = min(0.5, rows[0].ratio / 1.1), max(rows[-1].ratio, 2) ** 1.35
    ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500) if low <= tick <= high]
    axes.set(xscale="log", xlim=(low, high), ylim=(-0.6, len(rows) - 0.4))
    axes.set_xlabel(f"The fastest peer's time over skmlx's, on {n_cores} cores. Left of 1, skmlx is slower.")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def write_families(run, found, docs):
    def renewed(block):
        table = family_table(run, found, block[2].split())
        return block[1] + table if table else block[0]

    for page in docs.glob("*.md"):
        page.write_text(OF_CLASSES.sub(renewed, page.read_text(encoding="utf-8")), encoding="utf-8")


def write(results, docs):
    run, page = latest_run(results), docs / "performance.md"
    write_families(run, found := values(run), docs)
    compared = {headline.label: compare(headline, found) for headline in HEADLINES}
    rows, missing = list(filter(None, compared.values())), [label for label, row in compared.items() if not row]
    if not rows:
        return
    text, n_places = GENERATED.subn(lambda _: tables(run, found, rows, missing), page.read_text(encoding="utf-8"))
    if not n_places:
        raise SystemExit(f"{page} has lost the comments that mark the place of the results.")
    page.write_text(text, encoding="utf-8")
    with matplotlib.rc_context({"svg.hashsalt": "skmlx"}):  # so that the same results give the same file
        chart(rows, run["params"]["num_cpu"]).savefig(docs / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=Path, default=ROOT / "asv_bench" / "results")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs")
    write(**vars(parser.parse_args()))
