"""The columns of the flow table that only text fills."""

from dialtrace.flows.columns import INT, TEXT, Roll, column


class LoggedColumns:
    origin: str | None = column(TEXT, "The file of text that the row came from.", Roll.SAME)
    origin_line: int | None = column(INT, "Its line, counted from 1.", Roll.SAMPLE)
    error: str | None = column(TEXT, "The kind of error that the line reports.", Roll.SAME)
