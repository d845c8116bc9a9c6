from . import plot as plot
from .analysis import Analysis as Analysis
from .analysis import analyze as analyze
from .analysis import load as load
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .errors import LoadstoneWarning as LoadstoneWarning
from .estimators.checks import compare_with_pca as compare_with_pca
from .estimators.checks import diagnose as diagnose
from .estimators.checks import stability as stability
from .estimators.choices import choose_n_factors as choose_n_factors
from .estimators.choices import penalty_path as penalty_path
from .estimators.hidden import hidden_covariates as hidden_covariates
from .estimators.maximum_likelihood import FactorAnalysis as FactorAnalysis
from .estimators.multi_view import MultiViewFactorAnalysis as MultiViewFactorAnalysis
from .estimators.penalized import PenalizedFactorAnalysis as PenalizedFactorAnalysis
from .model.alignment import align as align
from .model.factor_model import FactorModel as FactorModel
from .priors.fixed_scores import penalized_loadings as penalized_loadings
from .reading.profiles import Profiles as Profiles
from .reading.read import read as read

__version__: str
