"""Checks on constructor parameters. One name means one thing, so most rules are shared by all estimators."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wanted: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda value: self.accepts(value) or other.accepts(value), f"{self.wanted}, or {other.wanted}")


def number(accepts: Callable[[Any], bool], wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, (float, int, Real)) and accepts(value), wanted)


def integer(accepts: Callable[[Any], bool], wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, (int, Integral)) and accepts(value), wanted)


def one_of(*options: str) -> Rule:
    wanted = ("one of " if len(options) > 1 else "") + ", ".join(map(repr, options))
    return Rule(lambda value: isinstance(value, str) and value in options, wanted)


NONE = Rule(lambda value: value is None, "None")
FLAG = Rule(lambda value: isinstance(value, (bool, np.bool_)), "True or False")
POSITIVE = number(lambda value: 0 < value < math.inf, "a finite number above 0")
NON_NEGATIVE = number(lambda value: 0 <= value < math.inf, "a finite number of at least 0")

RULES: dict[str, Rule] = {
    "C": number(lambda value: value > 0, "a number above 0"),
    "break_ties": FLAG,
    "cache_size": POSITIVE,
    "class_weight": NONE | one_of("balanced") | Rule(lambda value: isinstance(value, Mapping), "a dict"),
    "coef0": number(math.isfinite, "a finite number"),
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": integer(lambda value: value >= 0, "an integer of at least 0"),
    "device": Rule(
        lambda value: isinstance(value, str) and (value == "cpu" or bool(re.fullmatch("cuda(:[0-9]+)?", value))),
        "'cpu', 'cuda' or 'cuda:N'",
    ),
    "epsilon": NON_NEGATIVE,
    "gamma": one_of("scale", "auto") | NON_NEGATIVE,
    "kernel": one_of("linear", "poly", "rbf", "sigmoid", "precomputed") | Rule(callable, "a callable"),
    "max_iter": integer(lambda value: value >= -1, "an integer of at least 0, or -1 for no limit"),
    "max_time": NONE | number(lambda value: value > 0, "a number of seconds above 0"),
    "multi_class": one_of("ovo", "ovr"),
    "n_jobs": NONE | integer(lambda value: value != 0, "a number of threads (-1 for all)"),
    "nu": number(lambda value: 0 < value <= 1, "a number above 0 and at most 1"),
    "probability": FLAG | one_of("deprecated"),
    "random_state": NONE
    | integer(lambda value: 0 <= value < 2**32, "an integer from 0 to 2**32 - 1")
    | Rule(lambda value: isinstance(value, np.random.RandomState), "a RandomState"),
    "shrinking": FLAG,
    "tol": POSITIVE,
    "verbose": FLAG | integer(lambda value: value >= 0, "an integer of at least 0"),
    "warm_start": FLAG,
}


def check_parameters(estimator: object, **own_rules: Rule) -> None:
    """Check each of the estimator's parameters that has a rule; ``own_rules`` add to or replace the shared."""
    rules = RULES | own_rules if own_rules else RULES
    for name, value in vars(estimator).items():
        rule = rules.get(name)
        if rule is not None and not rule.accepts(value):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rule.wanted}. Got {value!r} instead."
            )


def keep_parameters(estimator: object, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments, given its ``locals()``."""
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")
