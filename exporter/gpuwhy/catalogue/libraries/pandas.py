from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row

_DOCS = "https://pandas.pydata.org/docs/reference/api/pandas."
_TO_ARRAYS = "copy the columns to NumPy arrays once, with to_numpy(), and index those"
LIBRARY = Library(
    "pandas",
    (
        Row(
            "row",
            call=r"pandas/core/((indexing|frame|series).py:(__getitem__|values|to_numpy)|generic.py:__getattr__"
            r"|base.py:to_numpy)",
            direct=True,
            link=f"{_DOCS}DataFrame.to_numpy.html",
            fix=f"each lookup in a data frame builds a new object: {_TO_ARRAYS}; find rows by their key through a dict",
        ),
        Row(
            "iterrows",
            call=r"pandas/core/frame.py:iterrows",
            direct=True,
            beats=("pandas.row",),
            link=f"{_DOCS}DataFrame.itertuples.html",
            fix=f"iterrows() builds a Series for each row: {_TO_ARRAYS}, or use itertuples()",
        ),
        Row(
            "filter",
            call=r"pandas/core/(arraylike.py:__eq__|series.py:isin|frame.py:(query|_getitem_bool_array))",
            direct=True,
            beats=("pandas.row",),
            link=f"{_DOCS}api.typing.DataFrameGroupBy.indices.html",
            fix="each filter scans the whole frame: find each key's rows once, with groupby(key).indices; then"
            f" {_TO_ARRAYS}",
        ),
        Row(
            "read",
            call=r"pandas/io/.*:read_\w+",
            beats=("pandas.row", "pyarrow.read"),
            link=f"{_DOCS}read_csv.html",
            fix="read and parse the files once, before the loop, and keep them as arrays; if they do not fit in RAM,"
            " convert them to .npy files",
        ),
        Row(
            "write",
            call=r"pandas/core/(generic|frame).py:to_(csv|excel|json|parquet)",
            pattern=Pattern.REPORTING,
            beats=("pandas.row",),
            link=f"{_DOCS}DataFrame.to_csv.html",
            fix=lambda job: (
                f"append only the new rows (to_csv with mode='a', header=False), or write the whole {job.rarer} times"
                " less often"
            ),
        ),
        Row(
            "concat",
            call=r"pandas/core/reshape/concat.py:concat",
            direct=True,
            link=f"{_DOCS}concat.html",
            fix="concat copies every row: collect the new rows in a list, and build the frame once, when it is needed",
        ),
        Row(
            "apply",
            call=r"pandas/core/(frame|series).py:apply",
            direct=True,
            beats=("pandas.row",),
            link="https://pandas.pydata.org/docs/user_guide/enhancingperf.html",
            fix="apply() calls Python for each row: compute this once, before the loop, or with operations on whole"
            " columns",
        ),
        Row(
            "dates",
            call=r"pandas/core/tools/datetimes.py:to_datetime",
            direct=True,
            beats=("pandas.row",),
            link=f"{_DOCS}to_datetime.html",
            fix="convert the whole column with to_datetime once, before the loop, and keep what is derived from it in"
            " arrays",
        ),
    ),
)
