"""Analyses for the tests of the report."""

import base64
import json
import re
import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from planted import planted

import loadstone as ls

N, P = 60, 240
# Each would run, fetch, restyle, end a script or fill a template if it were read as anything but text.
MARKUP = (
    "<img src=x onerror=alert(1)>",
    "</script><b>bold</b>",
    "<a href='#x'>link</a>",
    "%{x} &amp; $a$",
    '"><!--search-->',
    "{{ 7*7 }}<br>",
)
CELL_TYPES = (
    *("B", "CD4+/CD25 T Reg", "CD4+/CD45RA+/CD25- Naive T", "CD8+/CD45RA+ Naive Cytotoxic", "CD14+ Monocyte"),
    "effector memory CD8-positive, alpha-beta T cell, terminally differentiated",
    *("Megakaryocyte_erythroid_progenitor", "NK", "pDC", "WIDE MAMMARY WOMB MYOMETRIUM"),
)


@cache
def study(n_factors=3, with_traits=True, **options):
    """Three planted factors: the first goes with `group` and a gene set, the second with `dose`."""
    truth, rng = planted(N, P, 3), np.random.default_rng(1)
    samples, features = [f"{k:03d}" for k in range(N)], [f"id{j}" for j in range(P)]
    traits = pd.DataFrame(
        {
            "group": np.where(np.arange(N) % 10 == 0, None, np.where(truth.scores[:, 0] > 0, "day 10", "day 2")),
            "dose": np.where(np.arange(N) % 15 == 0, np.nan, truth.scores[:, 1] + 0.3 * rng.normal(size=N)),
            "plate": [f"plate {k % 20}" for k in range(N)],
            "date": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), unit="D"),
        },
        samples,
    )
    # Names that repeat and that look like numbers.
    genes = pd.DataFrame({"symbol": [str(1000 + j // 3) for j in range(P)], "description": "a kinase"}, features)
    return ls.analyze(
        pd.DataFrame(truth.X, samples, features),
        n_factors,
        **{"n_splits": 3, **options},
        samples_in="rows",
        samples=traits if with_traits else None,
        features=genes,
        gene_sets={"first block": features[:40], "elsewhere": features[-30:]} if with_traits else None,
    )


@cache
def crowded():
    """Ten cell types with long names go with F1, and there are more traits than a phone has room for."""
    analysis, rng = study(), np.random.default_rng(3)
    traits = pd.DataFrame(rng.normal(size=(N, 12)), analysis.scores.index).add_prefix("measure ")
    traits["cell type"] = pd.qcut(analysis.scores["F1"], len(CELL_TYPES), CELL_TYPES)
    data = pd.DataFrame(planted(N, P, 3).X, analysis.scores.index, analysis.loadings.index)
    return ls.analyze(data, 3, samples_in="rows", samples=traits, n_splits=0)


@cache
def marked_up():
    """An analysis in which every name that a user can set holds markup."""
    truth = planted(N, P, 2)
    truth.X[:, -3:] = np.random.default_rng(2).normal(size=(N, 1)) + 0.05 * truth.X[:, -3:]  # a module
    truth.X[0] *= 4  # a flagged sample
    samples, features = ([f"{MARKUP[k % len(MARKUP)]}{k}" for k in range(count)] for count in (N, P))
    levels = np.array(MARKUP[2:4])[(truth.scores[:, 0] > 0).astype(int)]
    traits = pd.DataFrame({MARKUP[0]: levels, MARKUP[1]: levels, MARKUP[3]: truth.scores[:, 1]}, samples)
    analysis = ls.analyze(
        pd.DataFrame(truth.X, samples, features),
        2,
        samples_in="rows",
        samples=traits,
        gene_sets={MARKUP[1]: features[:40], MARKUP[4]: features[90:130]},
        n_splits=2,
    )
    return replace(analysis, run=analysis.run | {"input": MARKUP[0], "command": " ".join(MARKUP)})


def enlarged(n, p, q):
    """Results of any size, with random numbers and ids, which compress as badly as any can."""
    small, rng = study(), np.random.default_rng(0)
    factors = [f"F{k + 1}" for k in range(q)]
    samples = pd.Index([f"cell-{code:016x}" for code in rng.integers(2**62, size=n).tolist()])
    features = pd.Index([f"cg{code:08d}" for code in rng.choice(10**8, p, replace=False).tolist()])
    loadings = pd.DataFrame(0.1 * rng.standard_normal((p, q), dtype=np.float32), features, factors)

    def stretched(table, index):
        return table.iloc[np.arange(len(index)) % len(table)].set_axis(index)

    def for_each_factor(table):
        return pd.concat([table[table["factor"] == "F1"].assign(factor=name) for name in factors], ignore_index=True)

    top = np.unique(np.argpartition(-np.abs(loadings.to_numpy()), 20, axis=0)[:20])
    return replace(
        small,
        loadings=loadings,
        standard_errors=loadings.abs(),
        scores=pd.DataFrame(rng.normal(size=(n, q)), samples, factors),
        factor_covariance=pd.DataFrame(np.eye(q), factors, factors),
        factors=stretched(small.factors[:1], factors),
        features=stretched(small.features, features).assign(
            name=[f"GENE{code}" for code in rng.integers(20_000, size=p).tolist()], communality=rng.random(p)
        ),
        feature_annotations=pd.DataFrame(index=features),
        associations=for_each_factor(small.associations),
        enrichment=for_each_factor(small.enrichment),
        module_scores=stretched(small.module_scores, samples),
        pca=stretched(small.pca, features),
        top_profiles=pd.DataFrame(rng.normal(size=(min(n, 300), len(top))), columns=top),
        **{name: stretched(getattr(small, name), samples) for name in ("samples", "traits", "quality")},
    )


def embedded(page, name):
    """The JSON that a page holds in the element `name`."""
    return json.loads(zlib.decompress(base64.b64decode(re.search(f'id="{name}">([^<]*)<', page)[1])))
