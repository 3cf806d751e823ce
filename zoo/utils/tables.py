"""Plain-text and Markdown tables."""

from collections.abc import Collection, Iterable, Sequence


def format_text_table(header: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Collection[int] = ()) -> str:
    """Format aligned columns for a terminal.

    Args:
        header: The column titles.
        rows: One cell per column in each row.
        right_aligned: The indices of the right-aligned columns.
    """
    return "\n".join("  ".join(line).rstrip() for line in _pad_columns([header, *rows], right_aligned))


def format_markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]], aligned: bool = False) -> str:
    """Format a Markdown table. Cells are converted with `str`, and are not escaped.

    Args:
        header: The column titles.
        rows: One cell per column in each row.
        aligned: Whether to pad each column to one width, so that the table is also readable in a terminal.
    """
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    if aligned:
        lines = _pad_columns(lines)
    lines.insert(1, ["-" * (len(title) if aligned else 3) for title in lines[0]])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _pad_columns(lines: Sequence[Sequence[str]], right_aligned: Collection[int] = ()) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        [(cell.rjust if index in right_aligned else cell.ljust)(widths[index]) for index, cell in enumerate(line)]
        for line in lines
    ]
