"""The benchmark's Markdown tables."""

from statistics import geometric_mean

from bench import regressions
from bench.cases import HELD_OUT


def format_cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_row(cells):
    return f"| {' | '.join(map(format_cell, cells))} |"


def print_header(*cells):
    print(format_row(cells))
    print(format_row(["---"] * len(cells)))


def print_table(header, rows):
    print_header(*header)
    for row in rows:
        print(format_row(row))
    print(flush=True)


def print_comparison(title, rows, with_mean=False, is_rate=False):
    """Print the first route's value, then each peer's with a ratio: above 1, the peer is slower."""
    baseline, *peers = routes = list(next(iter(rows.values())))
    if with_mean:
        rows["**geometric mean**"] = {
            route: geometric_mean(row[route] for row in rows.values()) for route in routes
        }
    table_rows = []
    for name, row in rows.items():
        is_held_out = name in HELD_OUT or name in regressions.HELD_OUT
        cells = [f"{name}†" if is_held_out else name, row[baseline]]
        for peer in peers:
            if peer not in row:
                cells.append("")
                continue
            ratio = row[baseline] / row[peer] if is_rate else row[peer] / row[baseline]
            cells.append(f"{format_cell(row[peer])} ({ratio:.2f}x)")
        table_rows.append(cells)
    print_table([title, *routes], table_rows)
