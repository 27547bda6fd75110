"""The tagger and the parser, from a CoNLL-U file to a tested model."""

import gzip
import sys
from pathlib import Path

import pytest

from examples import conllu, parser, tagger

SAMPLE = Path(conllu.__file__).with_name("sample.conllu")


@pytest.mark.parametrize(("example", "line"), [(tagger, "watched VERB"), (parser, "cat <- watched")])
def test_examples_learn_the_sample(example, line, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example"])
    example.main()
    output = " ".join(capsys.readouterr().out.split())
    assert float(output.partition("%")[0]) > 80
    assert line in output


def test_a_file_saved_on_windows_and_gzipped_reads_the_same(tmp_path):
    path = tmp_path / "sample.conllu.gz"
    path.write_bytes(gzip.compress(SAMPLE.read_text().strip().replace("\n", "\r\n").encode("utf-8-sig")))
    sentences = conllu.read_conllu(path)
    assert sentences == conllu.read_conllu(SAMPLE)
    assert [word["form"] for word in sentences[6][:4]] == ["They", "do", "n't", "like"]
