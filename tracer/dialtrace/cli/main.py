"""The `dialtrace` command: finds a subcommand, and turns errors into a message and an exit code."""

import atexit
import errno
import gc
import importlib
import os
import signal
import sys
from types import FrameType

import click

from dialtrace.cli.console import EXIT_ERROR, silence_stdout, warn
from dialtrace.errors import DialtraceError

COMMANDS = {
    "live": "dialtrace.cli.live",
    "replay": "dialtrace.cli.replay",
    "diagnose": "dialtrace.cli.diagnose",
    "compare": "dialtrace.cli.compare",
    "bundle": "dialtrace.cli.bundle",
    "explain": "dialtrace.cli.explain",
    "demo": "dialtrace.cli.demo",
    "doctor": "dialtrace.cli.doctor",
    "record": "dialtrace.cli.record",
    "check": "dialtrace.cli.check",
    "query": "dialtrace.cli.query",
}


def _described(error: OSError) -> str:
    # Files that we open report their own errors, which leaves a redirected stdout.
    if error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"cannot write the output: {os.strerror(error.errno).lower()}. Send it where there is room."
    return str(error)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(COMMANDS[cmd_name]).command
        return command

    def invoke(self, ctx: click.Context) -> object:
        # Left to click, each of these would exit with 1, which here means "found a fault".
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except BrokenPipeError:
            silence_stdout()
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except DialtraceError as error:
            warn(str(error), label="error")
        except MemoryError:
            warn(f"out of memory. {ctx.meta.get('memory_advice', '')}".strip(), label="error")
        except OSError as error:
            silence_stdout()
            warn(_described(error), label="error")
        ctx.exit(EXIT_ERROR)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dialtrace", prog_name="dialtrace")
def dialtrace() -> None:
    """Who cannot reach whom in a Kubernetes control plane, and why.

    Start with `dialtrace demo`, or on a node with `sudo dialtrace live`.
    """


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    sys.exit(128 + number)


def _stand_in_for_closed_streams() -> None:
    """After `>&-` Python has no stdout, and the next file to be opened would take its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))


def main() -> None:
    _stand_in_for_closed_streams()
    # Unwinding removes half-written files; the default action would leave them.
    signal.signal(signal.SIGTERM, _exit_on_signal)
    # Arrow's default allocator holds on to freed pages, which a node's memory limit counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # A decoder thread needs the interpreter's lock between chunks, and would wait 5 ms for each.
    sys.setswitchinterval(0.0005)
    # Imports make many objects and little garbage; collecting during them, and at exit, only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        dialtrace(prog_name="dialtrace")
    except Exception:
        import traceback

        traceback.print_exc()
        warn("this is a bug in dialtrace. Please report it with the text above.", label="error")
        sys.exit(EXIT_ERROR)
