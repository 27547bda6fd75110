"""Read CoNLL-U files, for the tagger and the parser."""

import argparse
import gzip
from pathlib import Path


def read_conllu(path):
    """A list of sentences from a plain or gzipped file. Each word is a dict of its form, tag and head."""
    sentences, words = [], []
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as file:
        for number, line in enumerate([*file, ""], 1):
            if not line.strip():
                if words:
                    sentences.append(words)
                words = []
            elif not line.startswith("#"):
                fields = line.split("\t")
                if len(fields) != 10:
                    raise ValueError(f"{path}, line {number}: expected 10 fields with tabs between them.")
                if fields[0].isdecimal():  # "1-2" spans two words, and "1.1" is an empty node
                    head = int(fields[6]) if fields[6].isdecimal() else None
                    words.append({"form": fields[1], "tag": fields[3], "head": head})
    if not sentences:
        raise ValueError(f"{path} has no sentences.")
    return sentences


def sentences_from_command_line(description):
    """The training and the test sentences that the command line names."""
    parser = argparse.ArgumentParser(description=description)
    sample = Path(__file__).with_name("sample.conllu")
    parser.add_argument("train", nargs="?", default=sample, help="a CoNLL-U file (default: a tiny sample)")
    parser.add_argument("test", nargs="?", help="another (default: hold out the last fifth of the first)")
    options = parser.parse_args()
    try:
        train = read_conllu(options.train)
        if options.test:
            return train, read_conllu(options.test)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    cut = len(train) * 4 // 5
    return train[:cut], train[cut:]
