"""Fits on a CUDA GPU, beside the same fits on this machine's cores."""

import re

import numpy as np

from benchmarks.datasets import load, pixels, shell
from benchmarks.measure import Table, timed
from widemargin import SVC
from widemargin._compute.threads import Team
from widemargin._kernels.computed import ComputedKernel
from widemargin._kernels.formula import Kernel
from widemargin._kernels.operator import SINGLE

SHELL_ROWS, UPDATED_ROWS, SIDE = 1_000_000, 200_000, 8192


def _fits(options):
    table = Table(
        "Fits, after a warm-up", "Workload", "GPU, s", "CPU, s", "Ratio", "GPU gap", "CPU gap", "Scores differ"
    )
    workloads = {
        "mnist, 10 classes": (lambda: load(options.data, "mnist", pixels), {"C": 10, "gamma": 0.02}),
        f"shell, {SHELL_ROWS:,}": (lambda: shell(SHELL_ROWS), {"C": 1, "gamma": 0.1}),
    }
    for name, (read, parameters) in workloads.items():
        if not re.search(options.only, name):
            continue
        (X, y), seconds, models = read(), [], []
        for device in ("cuda", "cpu"):
            model = SVC(**parameters, decision_function_shape="ovo", device=device).fit(X[:20_000], y[:20_000])
            seconds.append(timed(lambda model=model, X=X, y=y: model.fit(X, y))[0])
            models.append(model)
        difference = np.abs(np.subtract(*(model.decision_function(X[:4000]) for model in models))).max()
        table.row(name, *seconds, seconds[1] / seconds[0], *(model.kkt_gap_ for model in models), float(difference))


def _rate(job, operations):
    job()
    return operations / timed(job)[0] / 1e12


def _updates(device):
    """A kernel value counts as two operations for each feature. The peak is that of a plain float32 product."""
    import torch

    from widemargin._kernels.device import DeviceKernel

    A = torch.rand((SIDE, SIDE), device=device)
    peak = _rate(lambda: (A @ A)[0, 0].item(), 2 * SIDE**3)
    table = Table(f"The gradient update (float32 peak: {peak:.3g} TFLOP/s)", "Features", "GPU", "Of peak", "CPU")
    team, update = Team(), (np.arange(UPDATED_ROWS), np.arange(2048), np.ones(2048), SINGLE)
    for width in (12, 784):
        X, kernel = np.random.default_rng(0).random((UPDATED_ROWS, width)), Kernel("rbf", 1 / width)
        gpu, cpu = (
            _rate(lambda operator=operator: operator.times(*update, team), 2 * width * UPDATED_ROWS * 2048)
            for operator in (DeviceKernel(X, kernel, team, device), ComputedKernel(X, kernel, team))
        )
        table.row(width, gpu, gpu / peak, cpu)


def run(options):
    from widemargin._kernels.device import device_named

    try:
        device = device_named("cuda")
    except ValueError as error:
        raise SystemExit(str(error)) from None
    _updates(device)
    _fits(options)
