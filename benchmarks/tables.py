"""Print results as the Markdown tables that docs/benchmarks.md has."""


def table(title, headings, rows):
    print(f"\n{title}\n")
    for name, values in [("", headings), ("---", ["---"] * len(headings)), *rows.items()]:
        cells = (f"{value:.4f}" if isinstance(value, float) else str(value) for value in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
