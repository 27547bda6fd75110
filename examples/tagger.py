"""Train a part-of-speech tagger on a CoNLL-U file. Run: python -m examples.tagger [TRAIN [TEST]]"""

from examples.conllu import sentences_from_command_line
from widemargin import StructuredSVM
from widemargin.structured import Chain


def features(sentence):
    """A dict of features for each word."""
    forms = [word["form"] for word in sentence]
    lower = ["<start>", *map(str.lower, forms), "<end>"]
    return [
        {
            "word": word,
            "before": before,
            "after": after,
            **{f"suffix{length}": word[-length:] for length in (1, 2, 3, 4)},
            **{f"prefix{length}": word[:length] for length in (1, 2, 3)},
            "title": form.istitle(),
            "upper": form.isupper(),
            "digit": any(map(str.isdigit, form)),
            "hyphen": "-" in form,
        }
        for form, before, word, after in zip(forms, lower, lower[1:], lower[2:], strict=False)
    ]


def prepare(sentences):
    return list(map(features, sentences)), [[word["tag"] for word in sentence] for sentence in sentences]


def main():
    train, test = sentences_from_command_line(__doc__)
    tagger = StructuredSVM(Chain(), C=0.3).fit(*prepare(train))
    print(f"{tagger.score(*prepare(test)):.1%} of the test words have the right tag. For example:")
    for word, tag in zip(test[0], tagger.predict([features(test[0])])[0], strict=True):
        print(f"  {word['form']:<15} {tag}")


if __name__ == "__main__":
    main()
