import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


def csv_response(filename: str, rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    """A CSV download in which no text becomes a formula. Pass numbers as numbers, not as strings."""
    return StreamingHttpResponse(
        csv_lines(rows),
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield "\ufeff"  # Without the mark, Excel reads UTF-8 as the local code page.
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(_escape_formula(cell) for cell in row)
        yield line.getvalue()


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@＝＋－＠")):
        return f"'{cell}"
    return format(cell, "f") if isinstance(cell, Decimal) else cell
