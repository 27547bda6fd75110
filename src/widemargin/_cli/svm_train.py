"""Train an SVM from LIBSVM's flags and data format, and write LIBSVM's model format."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path

from widemargin._cli.common import loading, protect_inputs


def respell(arguments: Sequence[str]) -> list[str]:
    """``-w-1 5`` as ``-w=-1=5``; and ``-r -1e-3`` as ``-r=-1e-3``, which argparse would take for two flags."""
    words, respelt = iter(arguments), []
    for word in words:
        if re.fullmatch(r"-w\S+", word):
            word = f"-w={word[2:]}={next(words, '')}"
        respelt.append(f"-r={next(words, '')}" if word == "-r" else word)
    return respelt


def _weight(text: str) -> tuple[int, float]:
    try:
        label, weight = text.split("=")
        if 0 <= float(weight) < math.inf:
            return int(label), float(weight)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give an integer label and a weight of at least 0, as in -w1 5 or -w-1 0.5")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="the training rows")
    add("model", metavar="MODEL", nargs="?", help="the file to write (default: DATA's name with .model, here)")
    types = "0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"
    add("-s", dest="type", type=int, choices=range(5), default=0, help=types)
    kernels = "0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed"
    add("-t", dest="kernel", type=int, choices=range(5), default=2, help=kernels)
    add("-d", dest="degree", type=int, default=3, help="the polynomial's degree (default: 3)")
    add("-g", dest="gamma", type=float, default=0.0, help="default: 1 / the largest index")
    add("-r", dest="coef0", type=float, default=0.0, help="the kernel's constant (default: 0)")
    add("-c", dest="C", type=float, default=1.0, help="the price of an error (default: 1)")
    add("-n", dest="nu", type=float, default=0.5, help="default: 0.5")
    add("-p", dest="epsilon", type=float, default=0.1, help="the half-width of epsilon-SVR's tube (default: 0.1)")
    add("-m", dest="cache_size", metavar="MB", type=float, default=100.0, help="the cache's size (default: 100)")
    add("-e", dest="tol", type=float, default=1e-3, help="the KKT gap to reach (default: 0.001)")
    add("-h", dest="shrinking", type=int, choices=range(2), default=1, help="shrinking (default: 1)")
    add("-b", dest="probability", type=int, choices=range(2), default=0, help="fit probabilities (default: 0)")
    weights = "as in -w1 5: multiply C for the class 1 by 5, in C-SVC"
    add("-w", dest="weights", metavar="LABEL WEIGHT", type=_weight, action="append", default=[], help=weights)
    add("-v", dest="folds", type=int, help="cross-validate, and write no model")
    add("-q", dest="quiet", action="store_true", help="print nothing but the cross-validation's result")


def run(options: argparse.Namespace) -> None:
    if options.folds is not None and options.folds < 2:
        raise ValueError("-v needs at least 2 folds.")
    output = options.model or f"{Path(options.data).name}.model"
    protect_inputs(None if options.folds else output, options.data)
    with loading():
        from widemargin._files.libsvm.model_text import KERNELS, TYPES
        from widemargin._files.libsvm.training import Training

    parameters = vars(options) | {"shrinking": bool(options.shrinking), "probability": bool(options.probability)}
    kernel = list(KERNELS)[parameters.pop("kernel")]
    training = Training(options.data, TYPES[options.type], kernel, parameters, dict(options.weights))
    lines = training.cross_validate(options.folds) if options.folds else training.fit(output)
    if options.folds or not options.quiet:
        print("\n".join(lines))
