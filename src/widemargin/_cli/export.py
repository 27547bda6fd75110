"""Convert a model to ONNX or to LIBSVM's format. It stops if the format cannot hold the model's preprocessing."""

import argparse
from pathlib import Path

from widemargin._cli.common import loading, protect_inputs, tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("--to", required=True, choices=["onnx", "libsvm"], help="the format")
    parser.add_argument("-o", "--output", metavar="OUT", help="default: MODEL with the suffix .onnx or .libsvm")


def run(options: argparse.Namespace) -> None:
    output = options.output or str(Path(options.model).with_suffix(f".{options.to}"))
    protect_inputs(output, options.model)
    with loading():
        from widemargin import export, load

    export(load(options.model), output, options.to)
    tell(f"Wrote {output}")
