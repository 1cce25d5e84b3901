"""Print benchmark results as Markdown tables, in the form that docs/benchmarks.md uses."""


def table(title, headings, rows):
    print(f"\n{title}\n")
    for name, values in [("", headings), ("---", ["---"] * len(headings)), *rows.items()]:
        cells = (f"{value:.4f}" if isinstance(value, float) else str(value) for value in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
