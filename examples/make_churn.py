"""Write churn.csv: made-up customers, whose chance of leaving follows the rule below."""

from pathlib import Path

import numpy as np
import polars as pl

random, count = np.random.default_rng(0), 400
plan = random.choice(["basic", "family", "premium"], count, p=[0.5, 0.3, 0.2])
age = random.integers(18, 80, count)
hours = random.gamma(3, 8, count).round(1)
calls = random.poisson(1.5, count)
fee = (np.select([plan == "basic", plan == "family"], [19, 35], 52) + random.normal(0, 3, count)).round(2)

# The young and the old leave more often than those between, which no straight boundary can follow.
risk = ((age - 48) / 13) ** 2 + 0.9 * calls - hours / 9 + (plan == "basic") - 1.8
left = risk + random.normal(0, 0.5, count) > 0

pl.DataFrame(
    {
        "customer_id": [f"C{number}" for number in range(1001, 1001 + count)],
        "plan": plan,
        "age": np.where(random.random(count) < 0.02, None, age).tolist(),
        "monthly_fee": fee,
        "hours_watched": hours,
        "support_calls": calls,
        "churned": np.where(left, "yes", "no"),
    }
).write_csv(Path(__file__).with_name("churn.csv"))
