"""Donors, replicates, survival and gene sets."""

from functools import partial

import loadstone as ls
from benchmarks.truth.rows import Outcome, Row, Study

_DRAWS = 5


def _least_p(analysis: ls.Analysis, trait: str) -> float:
    return analysis.associations.loc[analysis.associations["trait"] == trait, "p_value"].min()


def _unlinked(traits: list[str], study: Study) -> Outcome:
    linked = set(traits) & set(study.analysis().factors["best_trait"])
    return not linked, ", ".join(f"{trait}: p = {_least_p(study.analysis(), trait):.2g}" for trait in traits)


def _stimulation(study: Study) -> Outcome:
    p = _least_p(study.analysis(), "stimulation")
    return p < 0.001, f"p = {p:.0e} over {study.analysis().run['groups']['count']} subjects"


def _arms(study: Study) -> Outcome:
    linked = sum("arm" in set(study.draw(seed).factors["best_trait"]) for seed in range(_DRAWS))
    return linked <= 1, f"linked in {linked} of {_DRAWS} draws"


def _removed(study: Study) -> Outcome:
    removed = study.analysis(covariates="batch").run["removed_traits"]
    return "group" in removed, ", ".join(f"{share:.0%} of {name} removed" for name, share in removed.items())


def _lanes(lanes: int, study: Study) -> Outcome:
    draws = [study.draw(seed, lanes=lanes) for seed in range(_DRAWS)]
    trusted = sum((each.factors["grade"] == "reproducible").sum() for each in draws)
    named = sum(each.run["groups"] == {"column": None, "count": 6} for each in draws)
    return not trusted and named == _DRAWS, f"{trusted} reproducible; libraries found in {named} of {_DRAWS} draws"


def _says(words: str, study: Study) -> Outcome:
    is_said = words in " ".join(study.analysis().verdict)
    return is_said, "in the verdict" if is_said else "not in the verdict"


def _no_replicates(study: Study) -> Outcome:
    flagged = study.analysis().samples["flag"].str.contains("duplicated").sum()
    return not flagged, f"{flagged} called duplicates"


def _treatment_time(study: Study) -> Outcome:
    p = _least_p(study.analysis(survival=[("TTT", "treatedAfter")]), "TTT")
    return p < 0.01, f"p = {p:.0e}"


def _top_set(words: str, study: Study) -> Outcome:
    sets = study.analysis(gene_sets=study.data / "go_bp.gmt.gz").enrichment.groupby("factor").head(5)
    found = sets[sets["gene_set"].str.contains(words) & (sets["q_value"] < 0.05)].sort_values("q_value")
    return len(found) > 0, "".join(f"{row.gene_set}, q = {row.q_value:.0e}" for row in found.head(1).itertuples())


def _correlated_sets(study: Study) -> Outcome:
    found = []
    for seed in range(_DRAWS):
        X, sets = study.scenes["correlated_sets"](seed)
        found += list(ls.analyze(X, gene_sets=sets, n_splits=0).enrichment.query("q_value < 0.05")["gene_set"].unique())
    true = sum(name.startswith("true") for name in found)
    is_right = true >= max(0.92 * len(found), 0.7 * 3 * _DRAWS)
    return is_right, f"{true} of {3 * _DRAWS} true sets and {len(found) - true} false ones"


ROWS = [
    Row("repeated_measures", "Coin and age are random", partial(_unlinked, ["coin", "age"])),
    Row("donors", "The arm is random", _arms),
    Row("vac18", "Stimulation matters, within subjects", _stimulation),
    Row("covariate_confounded_with_group", "Removing the batch removes the group", _removed),
    *(Row("technical_replicates", f"{lanes} lanes are no replication", partial(_lanes, lanes)) for lanes in (2, 3, 4)),
    Row("geuvadis_chr22", "The samples are different people", _no_replicates),
    Row("kang_ifnb", "Cells without a donor column", partial(_says, "these cells only")),
    Row("cll/drugs", "IGHV goes with drug response", partial(_says, "IGHV")),
    Row("cll/drugs", "So does the time to treatment", _treatment_time),
    Row("hsmm", "A muscle set is in a factor's top five", partial(_top_set, "muscle")),
    Row("hsmm", "A mitosis set is in a factor's top five", partial(_top_set, "mitotic")),
    Row("correlated_sets", "Only the true sets go with a factor", _correlated_sets),
]
