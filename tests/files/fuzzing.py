"""Damage model files, and check that each is refused clearly or still works.

For a long run, with bounds checks in compiled code: ``NUMBA_BOUNDSCHECK=1 python -m tests.files.fuzzing ROUNDS``.
"""

import contextlib
import json
import random
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import widemargin as wm
from tests.files.samples import PINNED, blobs, orders, write_svmlight
from widemargin.structured import Chain, DependencyTree, MultiLabel

_ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    3,
    2**31,
    2**70,
    0.5,
    -1e300,
    "",
    "rbf",
    "precomputed",
    "<i8",
    "<f8",
    "<f4",
    [],
    [0],
    {},
]
_ODD += [{"float": "nan"}, {"tuple": []}, {"dict": [[], []]}, {"supplied": "kernel"}, {"os.system": "x"}]
_WORDS = [b"nan", b"-1", b"0", b"1e999", b"2147483646", b"9" * 30, b" ", b"\n", b":", b"SV\n", b"\xff", b"precomputed"]


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, **options):
    with zipfile.ZipFile(path, "w", **options) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _slots(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _slots(node[key])


def _damage_bytes(content, dice):
    content, at = bytearray(content), dice.randrange(len(content) + 1)
    if dice.random() < 0.5:
        content[at : at + 1] = [dice.choice([0, 1, 127, 255, dice.randrange(256)])]
    else:
        content[at : at + dice.choice([0, 1, 4, 30, len(content)])] = dice.choice([b"", *_WORDS])
    return bytes(content)


def damage(original, path, dice):
    """Most damage is done inside the zip, and given a right checksum, so that it reaches the deeper checks."""
    if original.suffix != ".wm" or dice.random() < 0.15:
        path.write_bytes(_damage_bytes(original.read_bytes(), dice))
        return
    members = members_of(original)
    if dice.random() < 0.25:
        name = dice.choice(list(members))
        members[name] = _damage_bytes(members[name], dice)
    else:
        manifest = json.loads(members["model.json"])
        slots = list(_slots(manifest))
        (node, key), (other, other_key) = dice.choice(slots), dice.choice(slots)
        if dice.random() < 0.2:
            del node[key]
        else:
            node[key] = dice.choice([dice.choice(_ODD), json.loads(json.dumps(other[other_key]))])
        members["model.json"] = json.dumps(manifest)
    write_members(path, members)


def kernel_cases(folder):
    X, y, quantity = blobs(count=24)
    yield "table.wm", wm.TableModel("size", **PINNED).fit(orders(20)), orders(20)
    yield "indexed.wm", wm.TableModel(**PINNED).fit(path := write_svmlight(folder / "rows", X, quantity)), path
    yield "sparse.wm", wm.SVC(probability=True, random_state=0).fit(sp.csr_array(X), y), X
    yield "gram.wm", wm.SVR(kernel="precomputed").fit(X @ X.T, quantity), X @ X.T
    yield "pairs.libsvm", wm.SVC(kernel="poly", probability=True, random_state=0).fit(X, y), X
    yield "gram.libsvm", wm.NuSVR(kernel="precomputed").fit(X @ X.T, quantity), X @ X.T


def other_cases():
    X, y, quantity = blobs(count=24)
    words = [[{"form": word, "tag": word[0]} for word in text.split()] for text in ("we can fish", "the can rusts")]
    yield "search.wm", wm.SVCCV(Cs=[1], gammas=[1], cv=2).fit(X, y), X
    yield "linear.wm", wm.LinearSVC(random_state=np.random.RandomState(0)).fit(X, y), X
    yield "stream.wm", wm.PegasosRegressor().partial_fit(X, quantity), X
    yield "chain.wm", wm.StructuredSVM(Chain()).fit(words, [list("abc"), list("bca")]), words
    tree = DependencyTree(templates=["head.form dep.form"])
    yield "tree.wm", wm.StructuredSVM(tree).fit(words, [[2, 0, 2], [2, 3, 0]]), words
    yield "sets.wm", wm.StructuredSVM(MultiLabel(pairs="tree")).fit(X, (X > 0).astype(int)), X


def fuzz(cases, folder, rounds):
    """The number of damaged files that were refused. Anything but a ValueError escapes."""
    refused, path = 0, folder / "damaged"
    for name, model, rows in cases:
        wm.save(model, folder / name) if name.endswith(".wm") else wm.export(model, folder / name, "libsvm")
        for seed in range(rounds):
            damage(folder / name, path, random.Random(f"{name} {seed}"))
            try:
                refused += _is_refused(path, rows)
            except Exception as error:
                error.add_note(f"From {name}, damaged with the seed {seed}.")
                raise
    return refused


def _is_refused(path, rows):
    try:
        model = wm.load(path)
    except ValueError as error:
        if str(path) not in str(error):
            raise
        return True
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        model.predict(rows)
    return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        every = [*kernel_cases(Path(scratch)), *other_cases()]
        count = fuzz(every, Path(scratch), int(sys.argv[1]))
        print(f"{count:,} of {len(every) * int(sys.argv[1]):,} damaged files were refused, and the others ran.")
