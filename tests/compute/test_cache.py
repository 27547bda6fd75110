import os
import subprocess
import sys

HEADER = "from widemargin._compute.jit import inner, jit\n"


def test_a_change_to_imported_compiled_code_is_not_hidden_by_the_cache(tmp_path):
    for folder in "lower", "upper":
        (tmp_path / folder).mkdir()
    caller = HEADER + "from lower.callee import value\n@jit\ndef call():\n    return value()\n"
    (tmp_path / "upper/caller.py").write_text(caller)
    for value in 1, 22:
        (tmp_path / "lower/callee.py").write_text(HEADER + f"@inner\ndef value():\n    return {value}\n")
        command = [sys.executable, "-c", f"from upper.caller import call; assert call() == {value}"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("caller.call.*.nbc"))
