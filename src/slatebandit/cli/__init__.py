"""The command line. Each command imports heavy packages inside its body, so help comes at once."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from slatebandit.cli.choose import choose
from slatebandit.cli.evaluate import evaluate
from slatebandit.cli.fit import fit
from slatebandit.cli.replay import replay
from slatebandit.cli.serve import serve

app = App(
    name="slatebandit",
    help="Decide which s of K items to show, and learn from the clicks.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    print_error=False,
    exit_on_error=False,
    result_action="return_none",
)
app.command(replay)
app.command(fit)
app.command(choose)
app.command(evaluate)
app.command(serve)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command; bad input ends it with one line on stderr and status 2."""
    try:
        app(arguments)
    except (CycloptsError, ValueError, OSError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        raise SystemExit(2) from None
