"""What is real is reproducible, and what is not has the grade that says why."""

from collections import Counter
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.truth.measures import best_factor, correlations, mean_profile
from benchmarks.truth.rows import Outcome, Row, Study

_CLEAR = 0.6  # the least correlation of a factor with the trait that it stands for
_PANELS, _DRAWS = (50, 150, 1000, 5000), 3


def _real(study: Study, known: pd.Series, least: float = _CLEAR) -> Outcome:
    grade, correlation, found = best_factor(study.analysis(), known)
    return grade == "reproducible" and correlation >= least, found


def _trait(name: str, study: Study) -> Outcome:
    return _real(study, study.analysis().traits[name])


def _level(name: str, level: str, study: Study) -> Outcome:
    return _real(study, study.analysis().traits[name] == level)


def _logged_trait(name: str, study: Study) -> Outcome:
    return _real(study, np.log(study.analysis().traits[name]))


def _markers(names: list[str], study: Study) -> Outcome:
    return _real(study, mean_profile(study.analysis(), names))


def _not_dismissed(name: str, study: Study) -> Outcome:
    """In a small study, the factor of the design comes back, or else the reason says that the halves cannot tell."""
    analysis = study.analysis()
    factor = correlations(analysis.scores, analysis.traits[name]).idxmax()
    grade, correlation, found = best_factor(analysis, analysis.traits[name])
    return correlation >= _CLEAR and (grade == "reproducible" or "too few" in analysis.factors["reason"][factor]), found


def _brightness(study: Study) -> Outcome:
    """One technical factor holds each sample's mean level, and leaves little of it in the reproducible ones."""
    analysis = study.analysis()
    level, grades = analysis.quality["mean_level"], analysis.factors["grade"]
    grade, correlation, found = best_factor(analysis, level)
    others = correlations(analysis.scores.loc[:, grades == "reproducible"], level)
    is_clean = len(others) >= 2 and others.max() < 0.3
    return grade == "technical" and correlation > 0.95 and is_clean, f"{found}; the others, {others.max():.2f} at most"


def _made_by(names: set[str], study: Study) -> Outcome:
    factors = study.analysis().factors
    own = factors[[set(makers.split(", ")) == names for makers in factors["made_by"]]]
    return own["grade"].tolist() == ["one-sample"], ", ".join(f"{k}, {grade}" for k, grade in own["grade"].items())


def _flagged(name: str, study: Study) -> Outcome:
    flag = study.analysis().samples.loc[name, "flag"]
    return bool(flag), flag or "no flag"


def _none_reproducible(study: Study) -> Outcome:
    grades = Counter(g for p in _PANELS for seed in range(_DRAWS) for g in study.draw(seed, p=p).factors["grade"])
    found = ", ".join(f"{count} {grade}" for grade, count in grades.most_common()) or "no factor"
    return not grades["reproducible"], f"{found} in {len(_PANELS) * _DRAWS} draws"


def _cell_types(study: str, column: str, *levels: str) -> list[Row]:
    return [Row(study, f"Cell type: {level}", partial(_level, column, level)) for level in levels]


ROWS = [
    Row("golub", "ALL against AML", partial(_trait, "leukemia")),
    Row("golub", "Array S21 is an outlier", partial(_flagged, "S21")),
    Row("all", "B against T lineage", partial(_trait, "lineage")),
    Row("all", "Fusion genes", partial(_trait, "mol.biol")),
    Row("hsmm", "Differentiation (ACTC1, TNNT2)", partial(_markers, ["ACTC1", "TNNT2"])),
    Row("hsmm", "Cell cycle (CDK1, MKI67)", partial(_markers, ["CDK1", "MKI67"])),
    Row("hsmm", "Two cells make a factor alone", partial(_made_by, {"T24_CT_G12", "T24_CT_H12"})),
    Row("flu", "Day of infection", partial(_trait, "time")),
    Row("gender", "The labs' brightness is technical", _brightness),
    Row("livertox", "Liver injury (log ALT)", partial(_logged_trait, "ALT.IU.L.")),
    Row("vac18", "Stimulation", partial(_trait, "stimulation")),
    Row("ra_methylation", "Sex", partial(_trait, "gender")),
    Row("ubilength", "Four baits, in 12 samples", partial(_not_dismissed, "condition")),
    Row("dhhc", "12 conditions", partial(_not_dismissed, "condition")),
    Row("breast_tcga/mrna", "PAM50 subtype", partial(_trait, "subtype")),
    Row("breast_tcga/mirna", "PAM50 subtype", partial(_trait, "subtype")),
    Row("breast_tcga/protein", "PAM50 subtype", partial(_trait, "subtype")),
    Row("scmt/rna", "Serum or 2i culture", partial(_trait, "culture")),
    Row("cll/drugs", "IGHV", partial(_trait, "IGHV")),
    Row("cll/drugs", "Trisomy 12", partial(_trait, "trisomy12")),
    Row("nutrimouse/gene", "Genotype", partial(_trait, "genotype")),
    Row("nutrimouse/lipid", "Diet", partial(_trait, "diet")),
    *_cell_types("pbmc_facs", "subpop", "B cell", "CD14+", "CD34+", "NK cell", "T cell"),
    Row("kang_ifnb", "Interferon or control", partial(_trait, "condition")),
    *_cell_types("kang_ifnb", "celltype", "CD14 Mono", "CD16 Mono", "B", "NK", "DC", "pDC", "Mk"),
    Row("glioblastoma_lemur", "Treated or untreated", partial(_trait, "condition")),
    Row("cite_malt", "T cells (CD3 antibody)", partial(_markers, ["protein:ADT_CD3"])),
    Row("sample_offset", "An offset is one technical factor", _brightness),
    Row("log_ratios_main_effect", "Growth, in log ratios", partial(_trait, "growth")),
    *(
        Row(f"small_panel_artefacts/{artefact}", "Nothing is reproducible, in 50 to 5,000 features", _none_reproducible)
        for artefact in ("detection limit", "loading offset", "centred log ratios")
    ),
]
