"""Predict with a LIBSVM model, from LIBSVM's flags and data format."""

import argparse

from widemargin._cli.common import protect_inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the rows to predict")
    parser.add_argument("model", metavar="MODEL", help="a model in LIBSVM's format")
    parser.add_argument("output", metavar="OUT", help="the file to write")
    parser.add_argument("-b", dest="probability", type=int, choices=range(2), default=0, help="give probabilities")
    parser.add_argument("-q", dest="quiet", action="store_true", help="print nothing")


def run(options: argparse.Namespace) -> None:
    protect_inputs(options.output, options.data, options.model)
    import numpy as np

    from widemargin._files.libsvm.data import format_rows, read_labelled
    from widemargin._files.libsvm.model_text import read_model
    from widemargin._files.libsvm.tools import predict, regression_scores
    from widemargin._files.streams import replacing

    model, lines = read_model(options.model), []
    if options.probability and not len(model.prob_a):
        raise ValueError("Model does not support probability estimates. Train it with -b 1.")
    if len(model.prob_a) and not options.probability:
        lines.append("Model supports probability estimates, but disabled in prediction.")
    rows = read_labelled(options.data)
    predicted, probabilities = predict(model, rows, options.data, bool(options.probability))
    with replacing(options.output) as file:
        if probabilities.size:
            file.write(f"labels {' '.join(map(str, model.labels))}\n".encode())
        file.writelines(format_rows(np.column_stack([predicted, probabilities])))
    if model.svm_type.endswith("svr"):
        if options.probability:
            lines.append("Prob. model for test data: target value = predicted value + z,")
            lines.append(f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={model.prob_a[0]:g}")
        error, correlation = regression_scores(rows.labels, predicted)
        lines.append(f"Mean squared error = {error:g} (regression)")
        lines.append(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right, total = int((predicted == rows.labels).sum()), len(predicted)
        lines.append(f"Accuracy = {right / total * 100:g}% ({right}/{total}) (classification)")
    if not options.quiet:
        print("\n".join(lines))
