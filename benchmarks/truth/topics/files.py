"""Files as people save them."""

from functools import partial

import pandas as pd

import loadstone as ls
from benchmarks.truth.rows import Outcome, Row, Study


def _size(axis: str, count: int, study: Study) -> Outcome:
    found = len(getattr(study.analysis(), axis))
    return found == count, f"{found} {axis}"


def _joined(trait: str, levels: int, study: Study, sheet: str = "sheet.csv") -> Outcome:
    column = study.analysis(samples=study.folder / sheet).traits[trait]
    found = f"{column.count()} of {len(column)} samples, in {column.nunique()} levels"
    return column.notna().all() and column.nunique() == levels, found


def _joined_on_mouse(study: Study) -> Outcome:
    known = pd.read_csv(study.files()["samples"], dtype=str).set_index("mouse")["treatment"]
    found = study.analysis().traits["treatment"]
    wrong = int((found.to_numpy() != known[found.index].to_numpy()).sum())
    return wrong == 0, f"{wrong} wrong labels"


def _set_aside(count: int, study: Study) -> Outcome:
    found = len(study.analysis().set_aside)
    return found == count, f"{found} are listed"


def _refused(study: Study) -> Outcome:
    try:
        return False, repr(study.analysis())
    except ls.InputError as error:
        return "views" in str(error), "refused"


ROWS = [
    Row("sheet_with_row_numbers", "The sheet joins on the mouse", _joined_on_mouse),
    Row("fragpipe_combined_protein/combined_protein", "12 samples", partial(_size, "samples", 12)),
    Row("maxquant_without_lfq/proteinGroups", "10 samples", partial(_size, "samples", 10)),
    Row("mzmine_table/quant", "12 samples", partial(_size, "samples", 12)),
    Row("row_number_as_feature", "60 features", partial(_size, "features", 60)),
    Row("all_zero_sample", "Two samples are empty, and two factors real", partial(_size, "factors", 2)),
    Row("stacked_counts_and_betas", "They are two views", _refused),
    Row("r_mangled_names/counts", "The sheet joins", partial(_joined, "group", 2)),
    Row("sheet_row_per_lane/counts", "The sheet joins", partial(_joined, "group", 2)),
    Row("qtl_covariates_sideways/pheno", "The sheet joins", partial(_joined, "sex", 2, sheet="covariates.txt")),
    Row("trait_levels_in_two_cases", "ctr and CTR are one level", partial(_joined, "condition", 3)),
    Row("set_aside_list", "40 are set aside", partial(_set_aside, 40)),
]
