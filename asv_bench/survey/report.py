"""The survey's records as text, worst first."""

from collections import defaultdict

from .cells import Cell


def _duration(seconds):
    return f"{seconds * 1e3:9.3f} ms"


def _ratios(rows):
    for cell, found in rows.items():
        ours = found.get("skmlx", {})
        peers = {library: record for library, record in found.items() if library != "skmlx" and "seconds" in record}
        if "seconds" in ours and peers:
            library, peer = min(peers.items(), key=lambda item: item[1]["seconds"])
            ratio = peer["seconds"] / ours["seconds"]
            line = f"{ratio:7.2f} {_duration(ours['seconds'])} {_duration(peer['seconds'])}  {library:<9} {cell}"
            if None not in (scores := (ours.get("quality"), peer.get("quality"))):
                line += "  (score {:.3f}, peer {:.3f})".format(*scores)
            yield ratio, line


def _growth(rows):
    for cell, found in rows.items():
        large, usual = found.get("skmlx", {}), rows.get(cell._replace(size="usual"), {}).get("skmlx", {})
        if cell.size == "large" and all(key in record for key in ("seconds", "bytes") for record in (large, usual)):
            time, memory = (large[key] / usual[key] for key in ("seconds", "bytes"))
            yield -max(time, memory), f"{time:7.1f} {memory:7.1f} {large['bytes'] / 1e6:9.1f} {cell.n_rows:9}  {cell}"


def report(records):
    rows = defaultdict(dict)
    for record in records:
        rows[Cell(*record["row"].split("/"))].setdefault(record["library"], {}).update(record)
    errors = [
        (library != "skmlx", f"{library} {cell}: {record['error']}")
        for cell, found in rows.items()
        for library, record in found.items()
        if "error" in record
    ]
    sections = {
        "  ratio        skmlx         peer  fastest   " + "/".join(Cell._fields): list(_ratios(rows)),
        "   time  memory   peak MB      rows  (growth of skmlx from the usual size to ten times it)": list(
            _growth(rows)
        ),
        "errors": errors,
    }
    return "\n\n".join(
        "\n".join([title, *(line for _, line in sorted(lines))]) for title, lines in sections.items() if lines
    )
