"""The colours of every picture. The classes' colours can be told apart with the common kinds of colour blindness."""

CLASSES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c564b", "#7f5fc4", "#a6a832", "#d55e00", "#777777")
INK, MUTED, ALARM = "#1f2933", "#7b8794", "#c81e1e"


def colour_of(label: int) -> str:
    return CLASSES[label % len(CLASSES)]
