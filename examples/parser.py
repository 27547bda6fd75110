"""Train a dependency parser on a CoNLL-U file. Run: python -m examples.parser [TRAIN [TEST]]"""

from examples.conllu import sentences_from_command_line
from widemargin import StructuredSVM
from widemargin.structured import DependencyTree


def attributes(sentence):
    """What the default templates ask of each word. The tags are the file's own."""
    return [{"word": word["form"].lower(), "tag": word["tag"]} for word in sentence]


def prepare(sentences):
    return list(map(attributes, sentences)), [[word["head"] for word in sentence] for sentence in sentences]


def main():
    train, test = sentences_from_command_line(__doc__)
    parser = StructuredSVM(DependencyTree(), C=0.03).fit(*prepare(train))
    print(f"{parser.score(*prepare(test)):.1%} of the test words have the right head. For example:")
    forms = ["(root)", *(word["form"] for word in test[0])]
    for form, head in zip(forms[1:], parser.predict([attributes(test[0])])[0], strict=True):
        print(f"  {form:<15} <- {forms[head]}")


if __name__ == "__main__":
    main()
