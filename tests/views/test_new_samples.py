import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pipeline.studies import logged, views

import loadstone as ls


def test_a_sample_scores_the_same_alone_and_from_the_views_that_it_has(study, joint):
    tables = study[0]
    assert_allclose(joint.project(tables), joint.scores, atol=1e-6)
    name = tables["meth"].index.difference(tables["protein"].index)[0]
    alone = joint.project({view: tables[view].loc[name] for view in ("meth", "rna")})
    assert_allclose(alone.loc[name], joint.scores.loc[name], atol=1e-6)


def test_one_view_scores_its_own_factors_and_no_others(study, joint):
    scores = joint.project({"meth": study[0]["meth"]})
    has = joint.views.loc["meth", scores.columns].astype(float) > 0
    assert scores.loc[:, has].corrwith(joint.scores.loc[:, has]).min() > 0.95
    assert_allclose(scores.loc[:, ~has], 0, atol=1e-9)


def test_an_absent_view_is_predicted_as_well_as_is_said():
    tables, truth = views(260, absent=0)
    meth, new, known = tables["meth"], truth.index[100:], truth[["g0", "g1"]].assign(one=1.0).to_numpy()
    found = ls.analyze({name: X.drop(new) for name, X in tables.items()}, n_splits=0)
    filled = found.impute({name: tables[name].loc[new] for name in ("rna", "protein")})
    guesses = filled["meth"], known[100:] @ np.linalg.lstsq(known[:100], meth[:100])[0], meth[:100].mean()
    ours, oracle, mean = (np.square((meth.loc[new] - guess) / meth.std()).mean(axis=None) for guess in guesses)
    assert ours < 1.06 * oracle  # which has the true scores
    assert_allclose(found.views.at["meth", "held_out_error"], ours / mean, atol=0.05)  # sampling error
    assert_allclose(filled["rna"], tables["rna"].loc[new])


def test_an_unrelated_view_is_filled_with_its_means_and_a_warning():
    a, b = logged(80, 200, 3, seed=1)[0], logged(80, 60, 2, seed=2)[0]
    found = ls.analyze({"a": a, "b": b.iloc[:60]}, n_splits=0)
    with pytest.warns(ls.LoadstoneWarning, match="next to nothing"):
        filled = found.impute({"a": a, "b": b.iloc[:60]})["b"].iloc[60:]
    assert ((filled - b.iloc[:60].mean()) / b.std()).abs().mean(axis=None) < 0.1


def test_a_saved_model_does_all_that_the_fresh_one_does(study, joint, tmp_path):
    joint.save(tmp_path / "out")
    loaded, part = ls.load(tmp_path / "out"), {"rna": study[0]["rna"]}
    pd.testing.assert_frame_equal(loaded.views, joint.views)
    assert_allclose(loaded.project(part, misfit=True).astype(float), joint.project(part, misfit=True).astype(float))
    assert_allclose(loaded.impute(part)["protein"], joint.impute(part)["protein"])
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index('id="views"') < page.index("Which samples each view has") < page.index('id="verdict"')
    assert page.count("of its variance).") == (joint.views[joint.factors.index] > 0).to_numpy().sum()


def test_each_view_is_corrected_in_its_own_samples(study, joint):
    given = {name: study[0][name].iloc[::-1, ::-1] for name in ("protein", "meth")}
    corrected, scores = joint.correct(given, "F1"), joint.project(given)["F1"]
    assert list(corrected) == ["meth", "protein"]
    for name, X in given.items():
        own = joint.features["view"] == name
        effects = np.outer(scores[X.index], (joint.loadings["F1"] * joint.features["scale"])[own])
        assert_allclose(corrected[name].loc[X.index], X.iloc[:, ::-1] - effects, atol=1e-8)
