"""The tables that tools write. Patterns are those of `vocabulary.any_of`."""

from dataclasses import dataclass, replace

from loadstone.reading.vocabulary import CHROMOSOME, COORDINATE, DERIVED, POSITION, any_of


@dataclass(frozen=True, slots=True)
class Layout:
    """A tool's way of writing a table."""

    name: str
    header: str = "(?!)"  # matches from the start of the header, with a tab after every name
    samples_in: str = "columns"
    ids: tuple[str, ...] = ()  # headings of the column of ids, best first
    id_column: int | None = None  # or else its place
    leading: int = 0  # this many first columns describe the features
    strict: bool = False  # every later column is a sample, whatever its name or content
    annotations: str = "(?!)"  # headings of further columns that describe the rows
    measures: tuple[str, ...] = ()  # headings of the samples' columns, best first; the groups name the sample
    summary_rows: str = "(?!)"  # ids of rows that are not features; they too identify the layout
    missing: float | None = None  # the number that stands for a gap
    refusal: str = ""  # what the table is, if it is no matrix
    may_hold_samples: bool = False  # the refusal is only for a table that has none beside its annotations


_NAME = r"[^\t]*\t"
_OTHERS = rf"(?:{_NAME})*?"
_BED = rf"{CHROMOSOME}\t[^\t]*start\t[^\t]*end\t(?:[^\t]*(?:id|name)|gene|phenotype|feature|peak)\t"
ONE_SAMPLE = "holds several measures of one sample. Join one such column from each sample into a table."


def _with(*headings: str) -> str:
    """Match a header that has each of these, in any order."""
    return "".join(rf"(?={_OTHERS}(?:{heading})\t)" for heading in headings)


_MAXQUANT = Layout(
    "MaxQuant",
    _with("(?:majority )?protein ids|peptide counts all ?|leading (?:razor )?proteins?|protein group ids"),
    # The last holds the intensities of a site by its peptide's number of sites.
    annotations=r"intensity|ibaq(?: peptides)?|ms ms count|.* (?:ids|positions)|.*___\d",
    measures=(
        r"Reporter intensity corrected (\d+ .+)",
        r"Reporter intensity corrected (\d+)",
        r"Reporter intensity (\d+ .+)",
        r"Reporter intensity (\d+)",
        r"LFQ intensity (.+)",
        r"Intensity (.+)",
        r"iBAQ (.+)",
    ),
)


def _silac(header: str, ratios: str) -> Layout:
    """MaxQuant with labels, whose columns that name no experiment are sums over all."""
    sums = r"(?:intensity|ibaq) [LMH]|ratio [HM] [LM](?: normalized| (?:iso )?count| variability ?)?"
    return replace(
        _MAXQUANT,
        header=f"{_MAXQUANT.header}(?:{header})",
        annotations=f"{sums}|{_MAXQUANT.annotations}",
        measures=(r"LFQ intensity (.+)", ratios, r"Intensity ([LMH] .+)"),
    )


# The first match wins.
LAYOUTS = (
    Layout("salmon", r"name\tlength\teffectivelength\t", refusal=ONE_SAMPLE),
    Layout("kallisto", r"target_id\tlength\teff_length\t", refusal=ONE_SAMPLE),
    Layout("RSEM", rf"{_OTHERS}effective_length\texpected_count\t", refusal=ONE_SAMPLE),
    Layout("STAR", rf"{_OTHERS}unstranded\tstranded_first\t", refusal=ONE_SAMPLE),
    Layout(
        "DESeq2, edgeR or limma",
        rf"{_OTHERS}(?:basemean\tlog2foldchange|logfc\t(?:logcpm|aveexpr))\t",
        annotations=rf"{DERIVED.pattern}|stat|(?-i:t|B|F|LR)",
        may_hold_samples=True,
        refusal="holds test results, not samples. Give the matrix that was tested.",
    ),
    Layout(
        "DIA-NN",
        _with("run", "precursor id"),
        refusal="has a row for each precursor in each run. Give report.pg_matrix.tsv instead.",
    ),
    Layout(
        "Spectronaut",
        _with("r (?:filename|label|condition)"),
        refusal="has rows for each run. Export a pivot report, with a column for each run.",
    ),
    Layout(
        "MaxQuant",
        _with("raw file", "modified sequence"),
        refusal="has rows for each raw file. Give proteinGroups.txt or peptides.txt instead.",
    ),
    Layout(
        "Olink",
        _with("olink ?id", "npx|quantified value"),
        refusal="is a long table, with a row for each assay in each sample. Pivot it, or export it in wide format.",
    ),
    Layout("featureCounts", r"\t?geneid\tchr\tstart\tend\tstrand\tlength\t", annotations=POSITION.pattern),
    Layout("BED", rf"{_BED}{_NAME}(?:strand|strd)\t", leading=6, id_column=3),
    Layout("BED", _BED, leading=4, id_column=3, annotations="score"),
    Layout("cBioPortal", r"(?:hugo_symbol|entrez_gene_id|composite\.element\.ref)\t"),
    Layout(
        "DIA-NN",
        _with("protein[._]group|n sequences"),
        ids=("precursor id",),
        annotations=r"(?:protein|precursor|first)(?: [a-z]+)+|genes|proteotypic|n (?:proteotypic )?sequences",
    ),
    # With three labels, each experiment has two ratios to the light one. The third follows from those.
    _silac(_with(r"ratio m l[^\t]*"), r"Ratio ([HM] L) normalized (.+)"),
    _silac(_with(r"ratio h l[^\t]*") + "|" + _with("intensity l", r"intensity l [^\t]+"), r"Ratio H L normalized (.+)"),
    _MAXQUANT,
    Layout(
        "TMT-Integrator",
        _with("index", "reference ?intensity"),
        ids=("index",),
        annotations=r"number ?psm|spectrum ?number|max ?pep ?prob|reference ?intensity|ref ?int .*|start|end",
    ),
    Layout(
        "FragPipe",
        _with("protein id", "protein (?:probability|length)|entry name|peptide sequence"),
        ids=("modified sequence", "peptide sequence", "index", "protein"),
        annotations=r"(?:(?:combined|total|unique|razor|summarized) )+(?:spectral count|intensity)|start|end",
        measures=(
            r"(.+) MaxLFQ Intensity",
            r"(.+) MaxLFQ Razor Intensity",
            r"(.+) Razor Intensity",
            r"(?!.* (?-i:MaxLFQ|Unique|Total) Intensity)(.+) Intensity",
            r"(.+) Razor Spectral Count",
            r"(?!.* (?-i:Unique|Total) Spectral)(.+) Spectral Count",
        ),
    ),
    Layout(
        "Spectronaut",
        _with("(?:pg|pep|eg) (?:protein|gene|uniprot|stripped|precursor|modified|grouping)[a-z]*"),
        ids=("eg precursorid", "eg modifiedsequence", "pep groupingkey", "pep strippedsequence", "pg proteingroups"),
        annotations=r"(?:pg|pep|eg|fg)\..*",
        measures=tuple(
            rf"(?:X? \d+ )?(.+?) {quantity} ?"  # each heading starts with the run's number, as [1]
            for quantity in ("EG TotalQuantity Settings", "PEP Quantity", "PG Quantity", "PG MS2Quantity", "PG IBAQ")
        ),
    ),
    Layout(
        "Proteome Discoverer",
        _with(r"abundances? (?:normali[sz]ed |scaled |grouped )?f\d+[^\t]*|sum pep score|protein fdr confidence[^\t]*"),
        ids=("accession", "annotated sequence", "sequence"),
        annotations=r"(?:X? |number of )(?:peptides|psms).*|score .*"
        r"|abundances? (?:grouped )?(?:count|ratio|cv|standard) .*",
        measures=(
            r"Abundances Normalized (F\d+.*)",
            r"Abundance (F\d+.*)",
            r"Abundances Scaled (F\d+.*)",
            r"Abundances Grouped (.+)",
        ),
    ),
    Layout(
        "Compound Discoverer",
        _with("area max ?"),
        annotations="area max ?|(?:group|ratio|annot) .*",
        measures=(r"Norm Area (.+)", r"Area (.+)"),
    ),
    Layout(
        "MZmine",
        _with("row (?:id|m z)"),
        ids=("row id",),
        annotations="row .*",
        measures=(r"(.+?) Peak area", r"(.+?) Peak height"),
    ),
    Layout(
        "MZmine",
        _with(r"datafile [^\t]+"),
        ids=("id",),
        measures=(r"datafile (.+)[:.]area", r"datafile (.+)[:.]height"),
    ),
    Layout("GenomeStudio", _with(r"[^\t]+ avg (?:beta|signal)"), measures=(r"(.+) AVG Beta", r"(.+) AVG Signal")),
    Layout("salmon or nf-core", r"(?:gene_id\tgene_name|tx\tgene_id|gene_id\ttranscript_id\(s\))\t", leading=2),
    Layout(
        "HTSeq",
        summary_rows=r"(?:__|X__)?(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",
    ),
    Layout("STAR", summary_rows=r"N_(?:unmapped|multimapping|noFeature|ambiguous)"),
    Layout("genomic positions", _with(CHROMOSOME, COORDINATE), annotations=POSITION.pattern),
)
PLAIN = Layout("")
TOOL_SUMMARIES = any_of(*(layout.summary_rows for layout in LAYOUTS if layout.summary_rows != PLAIN.summary_rows))
