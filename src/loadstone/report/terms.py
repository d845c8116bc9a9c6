"""What the page's terms and columns mean. Each section defines those that it uses."""

from collections.abc import Iterable

from loadstone.meaning.traits import SIGNIFICANT

TERMS = {
    "Feature": "Anything that was measured in each sample, such as a gene, a protein or a probe.",
    "Factor": "A pattern in which many features rise and fall together across the samples.",
    "Score": "How much of a factor one sample has, on a scale on which the average sample has 0.",
    "Loading": "How strongly one feature follows a factor. A feature with a negative one falls as the score rises.",
    "Trait": "A column of the sample sheet, such as a diagnosis or a batch. The scores are tested against each.",
    "Rotation": "Many sets of factors fit equally well. A rotation picks one in which each factor is easier to read.",
    "Test of fit": "A small p says that the features share more variation than these factors describe.",
    "Variance": "The factor's share of all the variation in the data.",
    "Unshrunk": "The same share, without the shrinking of the loadings that the penalty brings.",
    "Top features": "Those with the largest loadings, of either sign.",
    "Best trait": "The trait with the clearest link to the scores, if that is significant.",
    "Best gene set": "The set most clearly over-represented among the largest loadings, if that is significant.",
    "Agreement": "Two separate halves of the samples are fitted afresh, and each fit scores the same samples. This is "
    "the correlation of those scores: near 0 for noise, and 1 at best. The grade goes by it.",
    "Replication": "The same for the two fits' loadings. It is low for a factor on few features, however real.",
    "Effect": "How closely the scores follow a trait, from 0 (not at all) to 1. It reads like a rank correlation, and "
    "two groups that do not overlap give about 0.8.",
    "p": "The chance of so strong a link if there were none, allowing for the pick of the best factor. A link is "
    f"significant if p times the number of traits is under {SIGNIFICANT}.",
    "Groups": "Samples that are not independent, such as those of one donor. A p-value “over 10 groups” counts each "
    "group once, however many samples it has.",
    "Gene set": "A list of genes, such as a pathway. A card lists those that are most crowded at an end of its factor.",
    "End": "Genes at the positive end are high in samples with high scores, and those at the negative end are low.",
    "Genes": "How many of the set's analysed genes are at that end.",
    "Fold": "How many times as many that is as chance would put there.",
    "FDR": "The false discovery rate: the share of false findings to expect among sets with this much evidence.",
    "Leading genes": "The set's genes with the largest loadings.",
    "Module": "A small group of features that still vary together once the factors are taken out, such as the probes "
    "of one gene, or the genes of the Y chromosome.",
    "Module score": "How high a module's features are in one sample, once the factors are taken out. It is tested "
    "against the traits as a factor's score is.",
    "Strongest correlation": "The largest residual correlation between two of a module's features.",
    "Residual correlation": "The correlation of two features once the factors are taken out of both.",
    "Observed": "Their correlation in the data.",
    "Implied": "The correlation that the factors alone would give them.",
    "Difference": "Observed less implied: the part that the factors miss.",
    "Misfit": "How far a sample's values lie from those that the factors predict: its mean squared error, in units of "
    "each feature's own noise. About 1 is usual.",
    "Weight": "How much a sample counted in the fit. A noisy one counts for less.",
    "Flag": "A noisy sample fits far worse than the rest, an outlying one has extreme scores, and a duplicated one "
    "looks like a copy of another. All were kept in the fit.",
    "Unique variance": "The part of a feature's variation that no factor explains: noise, or biology of its own.",
}
_MEASURES = {
    "depth": "how deeply it was sequenced, relative to the average sample.",
    "share_detected": "the share of the features that have a value above zero in it.",
    "mean_level": "the mean of all its values. It shows an array or a run that is brighter than others throughout.",
    "spread": "the standard deviation of all its values. It shows a sample whose range is squeezed or stretched.",
}


def terms(*names: str) -> dict[str, str]:
    """Return the meanings of `names`. A false one is skipped, so a template can write ``is_shown and "Name"``."""
    return {name: TERMS[name] for name in names if name}


def measure_terms(columns: Iterable[str]) -> dict[str, str]:
    """Return the meanings of the measures of quality that `columns` hold."""
    held = " ".join(columns)
    return {name: f"A measure of a sample's quality: {meaning}" for name, meaning in _MEASURES.items() if name in held}
