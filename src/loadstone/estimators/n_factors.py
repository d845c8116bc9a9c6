from loadstone.estimators.inputs import warn
from loadstone.fitting.n_factors import FactorCount


def report_limit(count: FactorCount) -> FactorCount:
    """Warn if a rule stopped only because it may count no further."""
    if count.at_limit:
        warn(
            f"More than {count.n_factors} factors stand above the noise. Give a number to fit more than that."
        )
    return count
