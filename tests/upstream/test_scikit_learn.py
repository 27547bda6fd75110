import os
import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_own_svm_tests_pass(tmp_path):
    modules = [f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse", "bounds")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_in", "-p", "no:cacheprovider", "--pyargs", *modules]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 250
    assert "xfailed" in run.stdout  # the exceptions fail only if the classes really were swapped in
