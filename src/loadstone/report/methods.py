"""What was done in a run, in words: a list of facts for the reader, and a paragraph for a paper."""

from collections.abc import Iterator
from typing import NamedTuple

from loadstone.checks.grades import AGREE, REPLICATES
from loadstone.errors import counted
from loadstone.priors import prior_named
from loadstone.report import view_words
from loadstone.report.cells import method_sentences
from loadstone.report.labels import listed, p_value, percent, shortened
from loadstone.report.references import citation
from loadstone.results import Results


class Rule(NamedTuple):
    name: str
    meaning: str


RULES = {
    "balanced": Rule("Balanced (the default)", "Counts the eigenvalues above the noise line."),
    "parallel": Rule("Parallel analysis", "Counts those above the eigenvalues of shuffled data."),
    "bai-ng": Rule("Bai and Ng's criterion", "Weighs the variance explained against a price for each factor."),
    "ratio": Rule("Largest eigenvalue ratio", "Stops at the steepest drop, and at 0 if no factor dominates."),
    "held-out": Rule("Held-out likelihood", "Takes the number that best predicts samples that the fit has not seen."),
}
_STRENGTH_RULES = {
    "auto": "the threshold that 0.27% of pure-noise loadings pass",
    "cv": "the least held-out error in five-fold cross-validation",
    "bic": "the least Bayesian information criterion",
}
_SCALES = {"standardised": "centred and scaled to unit variance", "centred": "centred but not scaled"}


def title(results: Results) -> str:
    return shortened(results.run["input"] or "Factor analysis")


def facts(results: Results) -> dict[str, str]:
    """Return the settings and the outcome of the fit, by heading."""
    run, weights = results.run, results.samples["weight"]
    convergence, test = run["convergence"], run["fit_test"]
    method = prior_named(run["penalty"]).description if run["penalty"] else run["method"]
    outcome = "reached" if convergence["converged"] else "NOT reached"
    found = {
        "Model": f"{counted(results.n_factors, 'factor')}, by {method}",
        "Features": _SCALES[run["scale"]],
        "Removed first": ", ".join(run["covariates"]),
        "Protected": ", ".join(run["protected"]),
        "Sample weights": (
            f"{weights.min():.2g} to {weights.max():.2g}, lower for noisier samples"
            if run["sample_noise"] == "estimate"
            else "equal"
        ),
        "Penalty": run["strength"] is not None and _strength(results),
        "Rotation": results.n_factors > 1 and f"{run['rotation']}; {run['normalisation']}",
        "Convergence": results.n_factors and f"{outcome} in {counted(convergence['n_iter'], 'step')}",
        "Test of fit": test
        and test["p_value"] is not None
        and f"χ² = {test['statistic']:,.1f} on {test['dof']:,} degrees of freedom, {p_value(test['p_value'])}",
        "Replication": results.n_factors
        and (f"{counted(run['n_splits'], 'split')} into halves" if run["n_splits"] else "not measured"),
        "Version": f"Loadstone {run['versions']['loadstone']}, seed {run['seed']}",
    }
    return {heading: text for heading, text in found.items() if text}


def choice(results: Results) -> str:
    """Say how the number of factors came about."""
    if results.has_views:
        return view_words.choice(results)
    count = counted(results.n_factors, "factor")
    if results.run["n_factors_rule"] == "given":
        return f"The model has {count}, as asked."
    return f"The model has {count}, by the balanced rule."


def sparsity(results: Results) -> str:
    run = results.run
    if not results.n_factors:
        return "The model has no factors."
    if results.has_views:
        return view_words.sparsity(results)
    if not is_sparse(results):
        return "This fit is not sparse: every feature loads on every factor. For a sparse one, add --penalty lasso."
    setting = "A learned prior has no strength to set." if run["strength"] is None else f"It has {_strength(results)}."
    return (
        f"This fit keeps {percent(run['nonzero_share'])} of the loadings. {setting} The factors explain "
        f"{percent(run['variance_explained'])} of the variance, or {percent(run['refit_variance_explained'])} unshrunk."
    )


def is_sparse(results: Results) -> bool:
    name = results.run["penalty"]
    return name is not None and prior_named(name).sparse_share > 0 and results.run["strength"] != 0


def _strength(results: Results) -> str:
    run = results.run
    rule = "cv" if run["strength_rule"] == "auto" and not is_sparse(results) else run["strength_rule"]
    return f"strength {run['strength']:.3g}" + (f" ({_STRENGTH_RULES[rule]})" if rule in _STRENGTH_RULES else "")


def paragraph(results: Results) -> str:
    """Return the methods of this very run. A step that was not taken is not mentioned."""
    run = results.run
    model = view_words.model_sentences if results.has_views else _model
    parts = [_preparation(results), model(results), _protection(results), _checks(results)]
    parts += [method_sentences(results), run["subsample_notes"]]
    closing = f"The analysis used Loadstone {run['versions']['loadstone']} with random seed {run['seed']}."
    return " ".join([*(sentence for part in parts for sentence in part), closing])


def _preparation(results: Results) -> Iterator[str]:
    run = results.run
    yield f"The data held {counted(run['n_samples'], 'sample')} and {counted(run['n_features_read'], 'feature')}."
    for note in results.notes[results.notes["kind"].isin(["step", "preprocessing"])].itertuples():
        view = next((name for name in results.view_names if note.text.startswith(f"{name}: ")), "")
        text = note.text.removeprefix(f"{view}: ")
        text = f"We {text[0].lower()}{text[1:]}" if note.kind == "step" else text
        yield f"In {view}, {text[0].lower()}{text[1:]}" if view else text
    if run["covariates"]:
        yield f"The effects of {listed(run['covariates'])} were removed from each feature by linear regression."
    yield f"The {run['n_features']:,} analysed features were {_SCALES[run['scale']]}."
    if run["sample_noise"] == "estimate":
        where = ", in each view for which that was estimated" * results.has_views
        yield f"Each sample was weighted by the inverse of its estimated noise variance{where}."


def _model(results: Results) -> Iterator[str]:
    run, q = results.run, results.n_factors
    if run["n_factors_rule"] == "given":
        yield f"The number of factors was set to {q}."
    else:
        scales = "" if run["protected"] else "scales the samples towards equal variance, and "
        edge = "noise with the same gaps reaches" if run.get("gaps") else "noise reaches by the Tracy–Widom law"
        yield (
            f"Loadstone's balanced rule chose {counted(q, 'factor') if q else 'no factor'}. It {scales}"
            f"counts the eigenvalues of the correlation matrix above the level that {edge} "
            "(Johnstone 2001)."
        )
    if not q:
        return
    kind = "correlated" if results.is_oblique else "uncorrelated"
    factors = f"{q} {kind} factors" if q > 1 else "one factor"
    rotated = q > 1 and run["rotation"] != "none" and not is_sparse(results)
    rotation = f", followed by {run['rotation']} rotation{citation(run['rotation'])}" if rotated else ""
    if rotated and (apart := run.get("artefacts_apart")):
        rotation += f" of all but {counted(apart, 'direction')} whose loadings followed the features' mean levels"
    if run["penalty"] is None:
        yield f"A common-factor model with {factors} was fitted by maximum likelihood (Jöreskog 1967){rotation}."
        yield "Factor scores are regression scores."
    else:
        strength = "" if run["strength"] is None else f", at {_strength(results)}"
        penalty = f"{prior_named(run['penalty']).description} on the loadings{citation(run['penalty'])}"
        yield f"A model with {factors} was fitted by {penalty}{strength}{rotation}."
        if run["weights"]:
            yield "Each feature was weighted by the inverse of its noise variance."
        if is_sparse(results):
            yield f"Of the loadings, {percent(run['nonzero_share'])} were non-zero."
    if not run["convergence"]["converged"]:
        yield f"The fit had not converged after {counted(run['convergence']['n_iter'], 'step')}."


def _protection(results: Results) -> Iterator[str]:
    run = results.run
    if not (run["protected"] and results.n_factors):
        return
    yield f"The factors were fitted to the residuals from a linear model of {listed(list(run['protected']))}."
    if run["n_factors_rule"] != "given" and not results.has_views:
        yield "Up to four factors below the noise line were counted where they made its tests less inflated."
    features = counted(run["n_controls"], "control feature") if run["n_controls"] else "all features"
    yield (
        "The part of each factor that goes with that model's terms was estimated by a robust regression of their "
        f"effects on the loadings, over {features} (Wang, Zhao, Hastie and Owen 2017), and added to the scores."
    )


def _checks(results: Results) -> Iterator[str]:
    run, q = results.run, results.n_factors
    if q and run["n_splits"]:
        yield (
            "Replication was the median Tucker congruence (Lorenzo-Seva and ten Berge 2006) between the loadings "
            f"fitted to two disjoint halves of the samples, over {counted(run['n_splits'], 'random split')}."
        )
        yield from _grading(results.factors["agreement_line"].max())
        measured = "Selection frequencies" if results.standard_errors is None else "Standard errors of the loadings"
        yield f"{measured} came from the same halves."
    elif q:
        yield "Replication was not measured."
    yield from _tests(results)


def _grading(line: float) -> Iterator[str]:
    """Give the rule for the grades, if the results hold the highest `line` that a factor had to reach."""
    if line >= AGREE:
        yield (
            f"A factor was graded reproducible if the scores from the two halves' fits had a median correlation of "
            f"{AGREE} or more, unless up to three samples made it, or its loadings followed the features' mean levels "
            "and its scores a measure of sample quality."
        )
    if line > AGREE:
        yield (
            f"Where the independent samples were few, that correlation had to pass what chance gives (up to "
            f"{line:.2f}), or else replication had to reach {REPLICATES}."
        )


def _tests(results: Results) -> Iterator[str]:
    run, q, links = results.run, results.n_factors, results.associations
    if groups := run["groups"]:
        source = f"that share a value of “{groups['column']}”" if groups["column"] else "that were related"
        yield f"Samples {source} formed {groups['count']:,} groups, which were kept whole in all halves and folds."
    if tested := links.loc[links["source"] == "trait", "trait"].nunique():
        how = (
            "with the groups as replicates: by linear models of the groups' mean scores and of each group's own effect"
            if groups
            else "by linear models on rank-based normal scores, taking the samples to be independent"
        )
        yield (
            f"Scores were tested against {counted(tested, 'sample trait')} {how}"
            + ", with Šidák's correction for the number of factors (Šidák 1967)" * (q > 1)
            + f"{' and' if q > 1 else ', with'} Bonferroni's correction for the number of traits" * (tested > 1)
            + "."
        )
        if run["survival"]:
            yield (
                f"For {listed(list(run['survival']))}, the test was the score test of a proportional hazards model "
                "(Cox 1972), allowing for tied times (Efron 1977)."
            )
    if sets := run["enrichment"]:
        yield (
            f"Over-representation of {counted(sets['n_sets'], 'gene set')} was tested at each end of each factor, "
            "allowing for correlation between genes (Wu and Smyth 2012), with false discovery rates (Benjamini and "
            "Hochberg 1995)."
        )
        merged = ", once those without a name were left out and those of one gene were averaged"
        yield (
            f"The background was the {sets['n_genes']:,} genes that the analysed features stand for, by the column "
            f"“{sets['id_column']}”{merged * (sets['n_genes'] < run['n_features'])}."
        )
