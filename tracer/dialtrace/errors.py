"""The one exception that users are meant to see."""


class DialtraceError(Exception):
    """Bad input or an unfit machine. The message says what, where and what to do next."""


def missing_extra(feature: str, extra: str) -> DialtraceError:
    return DialtraceError(
        f"{feature} needs the '{extra}' extra. In dialtrace's checkout, run: pip install '.[{extra}]'"
    )
