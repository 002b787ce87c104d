"""The command line. Commands import JAX only when they run, so that `--help` is quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from tagjax._version import __version__
from tagjax.cli import (
    apply,
    audit,
    bench,
    convert,
    demo,
    evaluate,
    inspect,
    ldl,
    learn,
    review,
    run,
    serve,
    simulate,
    suggest,
    train,
    tune,
)
from tagjax.cli.options import wrap_command
from tagjax.cli.terminal import report_errors
from tagjax.core.user_modules import import_user_module

_GC_ALLOCATION_THRESHOLD = 50_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    inspect.inspect,
    convert.convert,
    train.train,
    suggest.suggest,
    review.review,
    audit.audit,
    apply.apply,
    learn.learn,
    serve.serve,
    evaluate.evaluate,
    tune.tune,
    run.run,
    ldl.ldl,
    simulate.simulate,
    bench.bench,
):
    app.command()(wrap_command(command))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"tagjax {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    imports: Annotated[
        list[str] | None,
        typer.Option(
            "--import",
            metavar="MODULE_OR_FILE",
            help="Run Python code that registers your own models first. Repeatable.",
        ),
    ] = None,
) -> None:
    """Suggest tags for articles, products or questions. Start with: tagjax demo"""
    with report_errors():
        for module_or_file in imports or ():
            import_user_module(module_or_file)


def main() -> None:
    """Run the command line on `sys.argv`."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape characters that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    # JAX creates many long-lived objects. Scanning them for cycles, above all at exit,
    # would take a sixth of a short command's time.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    app(prog_name="tagjax")
