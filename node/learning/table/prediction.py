"""A model's predictions for a file's rows, as a table that is safe in a spreadsheet."""

from typing import TYPE_CHECKING

import polars as pl

from node.learning.table.columns import Number
from node.learning.table.identifiers import is_identifier
from node.learning.table.sheet import Sheet, heading_key
from node.learning.table.table import Table
from node.system.spreadsheet import READ_AS_VALUE, as_text

if TYPE_CHECKING:
    import torch

_EXACT_NUMBER = r"^(0|-?[1-9][0-9]{0,14})$"


def predictions(
    table: Table, model: torch.nn.Module, sheet: Sheet, identifier: str | None
) -> pl.DataFrame:
    """A row for each of the sheet's: what identifies it, the prediction and any probabilities."""
    estimates, label = table.estimate(model, sheet), table.label
    if isinstance(label, Number):
        results = {"prediction": pl.Series(estimates[:, 0])}
    else:
        results = {"prediction": pl.Series(label.values).gather(estimates.argmax(1))}
        pairs = zip(label.values, estimates.T, strict=True)
        results |= {f"probability of {value}": pl.Series(column) for value, column in pairs}
    key = sheet.key_of(identifier) if identifier else _identifier(table, sheet)
    if key is None:
        return pl.DataFrame({"line": sheet.lines, **results})
    name = sheet.names[key] + " (given)" * (sheet.names[key] in results)
    return pl.DataFrame({name: sheet.columns[key], **results})


def as_csv(frame: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run or rewrite gets an apostrophe; plain whole numbers stay."""
    text = pl.col(pl.String).str.replace_all(r"[\p{C}\p{Zl}\p{Zp}]", " ")
    is_at_risk = text.str.contains(READ_AS_VALUE) & ~text.str.contains(_EXACT_NUMBER)
    prefix = pl.when(is_at_risk).then(pl.lit("'")).otherwise(pl.lit(""))
    safe = frame.with_columns((prefix + text).name.keep(), pl.col(pl.Float64).round_sig_figs(6))
    return safe.rename(as_text).write_csv(quote_style="non_numeric").encode("utf-8-sig")


def _identifier(table: Table, sheet: Sheet) -> str | None:
    """Of the columns that the model does not use, the first that tells the rows apart best."""
    used = {heading_key(column.name) for column in (table.label, *table.columns)}
    unused = {key: cells for key, cells in sheet.columns.items() if key not in used}
    named = [key for key, cells in unused.items() if is_identifier(sheet.names[key], cells)]
    unique = (key for key, cells in unused.items() if cells.is_unique().all())
    return max(named, key=lambda key: unused[key].n_unique()) if named else next(unique, None)
