"""Reading a log from a CSV or Parquet file."""

import csv
import io
from pathlib import Path
from typing import TYPE_CHECKING

from explore_wrappers.utils.serialization import StrPath

if TYPE_CHECKING:
    import pandas as pd

DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 20


def normalize_column_name(name: object) -> str:
    """Return the form in which column names are compared: lowercase, with underscores for spaces."""
    return "_".join(str(name).casefold().split())


def read_log(path: StrPath, *, arm_column: str = "arm") -> "pd.DataFrame":
    """Read a log for `evaluate_offline`.

    A CSV file's cells stay text, so that arms such as 007 and NA keep their names. Its index is the row number that a
    spreadsheet shows.

    Args:
        path: A .parquet file, or a UTF-8 CSV file separated by commas, semicolons, tabs or pipes.
        arm_column: The header is the first line with a column of this name.

    Raises:
        FileNotFoundError: If `path` does not exist.
        ImportError: For a Parquet file, if pyarrow is not installed.
        ValueError: If the file cannot be parsed.
    """
    import pandas as pd

    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"There is no log file at {path}.")
    if path.suffix.lower() in (".parquet", ".pq"):
        try:
            return pd.read_parquet(path)
        except ImportError as error:
            raise ImportError("Reading Parquet needs pyarrow: pip install 'explore-wrappers[parquet]'.") from error
        except ValueError as error:
            raise ValueError(f"{path} is damaged or is not a Parquet file ({error}). Export it again.") from error
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}). Save it as CSV UTF-8, or as .parquet.") from error
    header_index, delimiter = _find_header(path, text, arm_column)
    try:
        # With header=None, a row with extra fields is an error. Otherwise pandas takes its first field as an index.
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=delimiter,
            header=None,
            skiprows=header_index,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"Cannot parse {path}: {str(error).strip()}. Quote each value that contains {delimiter!r}."
        ) from error
    table.index += header_index + 1
    return table.iloc[1:].set_axis(table.iloc[0].tolist(), axis="columns")


def _find_header(path: Path, text: str, arm_column: str) -> tuple[int, str]:
    """Return the header's line index and its delimiter."""
    lines = [line[: csv.field_size_limit()] for line in text.split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]]
    for index, line in enumerate(lines):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if len(cells) > 1 and normalize_column_name(arm_column) in map(normalize_column_name, cells):
                return index, delimiter
    raise ValueError(
        f"{path} has no header with the column {arm_column!r}; it starts with {lines[0][:200]!r}. "
        "Name the column of arms with arm_column (--arm-column)."
    )
