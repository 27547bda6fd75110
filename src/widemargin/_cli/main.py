"""Choose a command, run it, and turn its failures into messages.

A command is a module of this package with ``add_arguments(parser)`` and ``run(options)``. Its docstring is its
description. It imports the library inside ``run``, under ``loading``, so that its help is instant. It raises
``ValueError`` or ``OSError`` for bad input. It may also have ``respell(arguments)``, for flags that argparse cannot
read as they stand.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from widemargin import __version__
from widemargin._cli.common import tell

COMMANDS = {
    "train": "tune, calibrate and save a model of one column of a table",
    "predict": "write a model's predictions for a table, as CSV",
    "report": "describe a model on one self-contained page",
    "export": "convert a model to ONNX or to LIBSVM's format",
    "derive": "work through the solution of a small problem",
    "explore": "play with an SVM on a live page",
    "svm-train": "train with LIBSVM's flags and formats",
    "svm-predict": "predict with LIBSVM's flags and formats",
    "svm-scale": "scale features with LIBSVM's flags and formats",
}


def _choose(arguments: Sequence[str]) -> str:
    if arguments and arguments[0] in COMMANDS:
        return arguments[0]
    parser = argparse.ArgumentParser(
        prog="widemargin",
        description="Support vector machines, from a table to a shipped model.",
        epilog="Run 'widemargin COMMAND --help' for a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"widemargin {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, title="commands")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser.parse_args(arguments[:1] or ["--help"]).command


def _run(name: str, arguments: list[str]) -> None:
    command = import_module(f"widemargin._cli.{name.replace('-', '_')}")
    # "resolve" lets svm-train take -h for shrinking, as LIBSVM does.
    parser = argparse.ArgumentParser(f"widemargin {name}", description=command.__doc__, conflict_handler="resolve")
    command.add_arguments(parser)
    command.run(parser.parse_args(getattr(command, "respell", list)(arguments)))
    sys.stdout.flush()


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    name = _choose(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(name, list(arguments[1:]))
    except KeyboardInterrupt:
        tell("Interrupted.")
        return 130
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError:
        cause = "There is not enough memory for this input."
    except (ValueError, ImportError) as error:
        cause = str(error)
    else:
        return 0
    tell(f"widemargin {name}: error: {cause}")
    return 1


def svm_train() -> int:
    """``svm-train`` as a program of its own, which is what LIBSVM's grid script asks for."""
    return main(["svm-train", *sys.argv[1:]])
