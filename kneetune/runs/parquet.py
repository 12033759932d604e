"""The run folder's Parquet tables. Their pages carry checksums, so that damage cannot pass for data."""

from pathlib import Path

import pandas as pd
import pyarrow

from kneetune.errors import DamagedFile
from kneetune.files import replacing


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as draft:
        table.to_parquet(draft, write_page_checksum=True)


def read_table(path: Path, remedy: str) -> pd.DataFrame:
    """Read a table. If it is missing or damaged, the error names it and gives the remedy."""
    try:
        return pd.read_parquet(path, page_checksum_verification=True)
    except PermissionError:
        raise
    except (OSError, pyarrow.ArrowException) as error:
        raise DamagedFile(path, remedy) from error
