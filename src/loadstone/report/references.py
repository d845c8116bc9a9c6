"""The papers that the methods paragraph may cite."""

_JRSS, _JASA = "Journal of the Royal Statistical Society, Series B", "Journal of the American Statistical Association"
# By how a sentence cites each.
REFERENCES = {
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical "
    f"and powerful approach to multiple testing. {_JRSS} 57:289–300.",
    "Browne 2001": "Browne MW (2001). An overview of analytic rotation in exploratory factor analysis. "
    "Multivariate Behavioral Research 36:111–150.",
    "Cox 1972": f"Cox DR (1972). Regression models and life-tables. {_JRSS} 34:187–220.",
    "Efron 1977": f"Efron B (1977). The efficiency of Cox's likelihood function for censored data. {_JASA} 72:557–565.",
    "Hendrickson and White 1964": "Hendrickson AE, White PO (1964). Promax: a quick method for rotation to oblique "
    "simple structure. British Journal of Statistical Psychology 17:65–70.",
    "Hoerl and Kennard 1970": "Hoerl AE, Kennard RW (1970). Ridge regression: biased estimation for nonorthogonal "
    "problems. Technometrics 12:55–67.",
    "Johnstone 2001": "Johnstone IM (2001). On the distribution of the largest eigenvalue in principal components "
    "analysis. Annals of Statistics 29:295–327.",
    "Jöreskog 1967": "Jöreskog KG (1967). Some contributions to maximum likelihood factor analysis. "
    "Psychometrika 32:443–482.",
    "Kaiser 1958": "Kaiser HF (1958). The varimax criterion for analytic rotation in factor analysis. "
    "Psychometrika 23:187–200.",
    "Lorenzo-Seva and ten Berge 2006": "Lorenzo-Seva U, ten Berge JMF (2006). Tucker's congruence coefficient as a "
    "meaningful index of factor similarity. Methodology 2:57–64.",
    "Šidák 1967": "Šidák Z (1967). Rectangular confidence regions for the means of multivariate normal distributions. "
    f"{_JASA} 62:626–633.",
    "Tibshirani 1996": f"Tibshirani R (1996). Regression shrinkage and selection via the lasso. {_JRSS} 58:267–288.",
    "Wang and Stephens 2021": "Wang W, Stephens M (2021). Empirical Bayes matrix factorization. "
    "Journal of Machine Learning Research 22(120):1–40.",
    "Wang, Zhao, Hastie and Owen 2017": "Wang J, Zhao Q, Hastie T, Owen AB (2017). Confounder adjustment in multiple "
    "hypothesis testing. Annals of Statistics 45:1863–1894.",
    "Wu and Smyth 2012": "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene "
    "correlation. Nucleic Acids Research 40:e133.",
    "Zhang 2010": "Zhang CH (2010). Nearly unbiased variable selection under minimax concave penalty. "
    "Annals of Statistics 38:894–942.",
    "Zou and Hastie 2005": "Zou H, Hastie T (2005). Regularization and variable selection via the elastic net. "
    f"{_JRSS} 67:301–320.",
}
_SOURCES = {
    "varimax": "Kaiser 1958",
    "promax": "Hendrickson and White 1964",
    **dict.fromkeys(["quartimax", "oblimin", "geomin"], "Browne 2001"),
    "ridge": "Hoerl and Kennard 1970",
    "lasso": "Tibshirani 1996",
    "elastic-net": "Zou and Hastie 2005",
    "mcp": "Zhang 2010",
    "adaptive": "Wang and Stephens 2021",
}


def citation(choice: str) -> str:
    """Return what follows the name of a rotation or a penalty. That is nothing for a user's own."""
    return f" ({_SOURCES[choice]})" if choice in _SOURCES else ""


def cited_in(text: str) -> list[str]:
    """Return the references of a text, by first author."""
    return [reference for short, reference in REFERENCES.items() if f"{short})" in text]
