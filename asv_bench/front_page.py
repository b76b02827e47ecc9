"""Give the published dashboard a front page with the libraries side by side.

asv's own pages draw each benchmark's history, and are blank until two commits have been measured.
"""

import html
import json
from urllib.parse import quote, urlencode

from .report import (
    LOSS,
    ROOT,
    WIN,
    fastest_peer,
    latest_run,
    show_duration,
    show_megabytes,
    show_ratio,
    significant,
    values,
)

HISTORY = "history.html"
STYLE = f"""
body {{ font: 15px system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; color: #222 }}
table {{ border-collapse: collapse; margin-bottom: 1em }} h2 {{ font-size: 1.1em; margin: 1.6em 0 0.3em }}
td, th {{ padding: 0.25em 0.8em; border-bottom: 1px solid #ddd; text-align: right; min-width: 5em }}
td:first-child, th:first-child {{ text-align: left; width: 24em; padding-left: 0 }} a {{ color: inherit }}
.win {{ color: {WIN}; font-weight: bold }} .loss {{ color: {LOSS}; font-weight: bold }}
"""


def _show(method, value):
    if method.startswith("time_"):
        return show_duration(value)
    return f"{show_megabytes(value)} MB" if method in ("track_memory", "track_pickled_size") else significant(value, 4)


def _ratio_cell(method, found):
    if not method.startswith("time_") or not (peer := fastest_peer(found)):
        return "<td>"
    ratio = found[peer] / found["skmlx"]
    return f'<td class="{"loss" if ratio < 1 else "win"}">{show_ratio(ratio)}x'


def _section(title, rows):
    """Each row is the case, the method and {library: value}."""
    libraries = list(dict.fromkeys(library for *_, found in rows for library in found))
    lines = [f"<h2>{title}</h2><table><tr><th>", *(f"<th>{html.escape(str(name))}" for name in libraries), "<th>ratio"]
    for case, method, found in sorted(rows, key=lambda row: row[:2]):
        graph = f"{HISTORY}#{title}.{method}?{urlencode({'x-axis': 'library', 'p-case': repr(case)}, quote_via=quote)}"
        lines.append(f'<tr><td><a href="{html.escape(graph)}">{html.escape(str(case))}</a>: {method.partition("_")[2]}')
        lines += [f"<td>{_show(method, found[name]) if name in found else ''}" for name in libraries]
        lines.append(_ratio_cell(method, found))
    return "\n".join([*lines, "</table>"])


def page(run):
    sections = {}
    for benchmark, cases in sorted(values(run).items()):
        title, _, method = benchmark.rpartition(".")
        sections.setdefault(title, []).extend((case, method, found) for case, found in cases.items())
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>skmlx benchmarks</title>',
            f"<style>{STYLE}</style>",
            f"<h1>skmlx beside its peers</h1><p>Commit {run['commit_hash'][:7]}. The ratio is the fastest peer's time",
            f'over ours. Each case links to its graph; see also the <a href="{HISTORY}">history of all</a>.',
            *(_section(title, rows) for title, rows in sections.items()),
        ]
    )


def write(results, site):
    """Call it once after `asv publish`."""
    index = json.loads((site / "index.json").read_text())
    has_graph = (site / "graphs" / "summary").joinpath
    index["benchmarks"] = {
        name: each for name, each in index["benchmarks"].items() if has_graph(f"{name}.json").exists()
    }
    (site / "index.json").write_text(json.dumps(index))  # or the grid is mostly holes after a partial run
    (site / "index.html").rename(site / HISTORY)
    (site / "index.html").write_text(page(latest_run(results)), encoding="utf-8")


if __name__ == "__main__":
    write(ROOT / "asv_bench" / "results", ROOT / "asv_bench" / "html")
