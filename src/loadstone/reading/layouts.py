"""What is known about the tables that people save. Every pattern ignores case."""

import re
from dataclasses import dataclass


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    """A tool's way of writing a table that has its features in rows."""

    name: str
    header: str = "(?!)"  # matches from the start of the header, with a tab after every name
    leading: int = 0  # this many first columns describe the features
    strict: bool = False  # every later column is a sample, whatever its name or content
    id_column: int | None = None
    annotations: str = "(?!)"  # names of further columns that describe the features
    sample_prefix: str = ""  # only the columns that start with this are samples
    summary_rows: str = "(?!)"  # ids of rows that are not features; they too identify the layout
    refusal: str = ""  # what the table is, if it is no matrix
    may_hold_samples: bool = False  # the refusal is only for a table that has none beside its annotations

    def measures(self, name: str) -> bool:
        """Whether a column of this name may be a sample."""
        return name.startswith(self.sample_prefix) and not re.fullmatch(self.annotations, name, re.IGNORECASE)


_NAME = r"[^\t]*\t"
_OTHERS = rf"(?:{_NAME})*?"
_CHROMOSOME = r"#? ?(?:(?:gene|tx|transcript|peak)[ _.]?)?(?:chr|chrom|chromosome|chromosome_name|seqnames?)"
_OF_FEATURE = r"(?:chrom|tx|gene|transcript|cds|peak)"
_END = r"[ _.]?(?:start|end|stop)"
_UNIT = r"(?:[ _.]pos(?:ition)?| \(bp\))"
_COORDINATE = rf"(?:{_OF_FEATURE}?{_END}{_UNIT}?|tss|pos|position|mapinfo)"
_POSITION = rf"{_CHROMOSOME}|{_COORDINATE}|strand|width"
# The results of a test, perhaps with the name of its contrast before or after.
_CONTRAST = r"(?:.*[ _.:])?(?:{})(?:[ _.:(].*)?"
_EFFECT = _CONTRAST.format(r"log[ _.]?(?:2|10)?[ _.(]?(?:fc|fold[ _.-]?change|ratio)\)?|fold[ _.-]?change|lfc")
_STATISTIC = _CONTRAST.format(
    r"lfcse|base[ _.]?mean|ave[ _.]?expr|(?:adj[ _.]?)?[pq][ _.-]?val(?:ue)?s?|p[ _.]?adj(?:ust(?:ed)?)?|fdr"
)
_BED = rf"{_CHROMOSOME}\t[^\t]*start\t[^\t]*end\t(?:[^\t]*(?:id|name)|gene|phenotype|feature|peak)\t"
ONE_SAMPLE = "holds several measures of one sample. Join one such column from each sample into a table."

# The first match wins.
LAYOUTS = (
    Layout("salmon", r"name\tlength\teffectivelength\t", refusal=ONE_SAMPLE),
    Layout("kallisto", r"target_id\tlength\teff_length\t", refusal=ONE_SAMPLE),
    Layout("RSEM", rf"{_OTHERS}effective_length\texpected_count\t", refusal=ONE_SAMPLE),
    Layout("STAR", rf"{_OTHERS}unstranded\tstranded_first\t", refusal=ONE_SAMPLE),
    Layout(
        "DESeq2, edgeR or limma",
        rf"{_OTHERS}(?:basemean\tlog2foldchange|logfc\t(?:logcpm|aveexpr))\t",
        annotations=rf"{_EFFECT}|{_STATISTIC}|logcpm|stat|(?-i:t|B|F|LR)",
        may_hold_samples=True,
        refusal="holds test results, not samples. Give the matrix that was tested.",
    ),
    Layout(
        "DIA-NN",
        rf"(?={_OTHERS}run\t){_OTHERS}precursor\.id\t",
        refusal="has a row for each precursor in each run. Give report.pg_matrix.tsv instead.",
    ),
    Layout("featureCounts", r"\t?geneid\tchr\tstart\tend\tstrand\tlength\t", annotations=_POSITION),
    Layout("BED", rf"{_BED}{_NAME}(?:strand|strd)\t", leading=6, id_column=3),
    Layout("BED", _BED, leading=4, id_column=3, annotations="score"),
    Layout("cBioPortal", r"(?:hugo_symbol|entrez_gene_id|composite\.element\.ref)\t"),
    Layout("DIA-NN", rf"protein\.group\t(?:{_NAME}){{8}}precursor\.id\t", leading=10, id_column=9),
    Layout(
        "DIA-NN",
        rf"{_OTHERS}(?:protein\.group|n\.sequences)\t",
        annotations=r"(?:protein|precursor|first)\.[a-z.]+|genes|proteotypic|n\.(?:proteotypic\.)?sequences",
    ),
    Layout("MaxQuant", rf"protein ids\t{_OTHERS}lfq intensity ", sample_prefix="LFQ intensity "),
    Layout("salmon or nf-core", r"(?:gene_id\tgene_name|tx\tgene_id|gene_id\ttranscript_id\(s\))\t", leading=2),
    Layout(
        "HTSeq",
        summary_rows=r"(?:__|X__)?(?:no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)",
    ),
    Layout("STAR", summary_rows=r"N_(?:unmapped|multimapping|noFeature|ambiguous)"),
    Layout("genomic positions", rf"(?={_OTHERS}{_CHROMOSOME}\t){_OTHERS}{_COORDINATE}\t", annotations=_POSITION),
)
PLAIN = Layout("")
POSITION = _any_of(_POSITION)
EFFECTS = _any_of(_EFFECT)  # annotations beside samples; but a table of nothing else is a matrix of ratios
MEASURE_SUFFIX = _any_of(r"(.+)[ _.](?:read[ _.]?|raw[ _.]?|expected[ _.]?)?(count|fpkm|rpkm|tpm|cpm)s?")
TOOL_SUMMARIES = _any_of(*(layout.summary_rows for layout in LAYOUTS))
TOTALS = _any_of(r"(?:grand |row ?|col(?:umn)? ?)?(?:totals?|sums?|means?|average|median):?")

# Names for a column of ids. The first two also say what the rows are.
_ID = r"(?:[ _.-]?(?:ids?|names?|symbols?|identifier|accession|barcode|number|no))*"
FEATURE_CORNER = _any_of(
    r"(?:gene|feature|probe(?:[ _.]?set)?|transcript|protein|peptide|metabolite|compound|cpg|peak|mirna|otu"
    rf"|asv|taxon|variable|symbol|hugo|hgnc|entrez(?:[ _.]?gene)?|ensembl(?:[ _.]?gene)?|uniprot|ilmn)s?{_ID}",
    r"id_ref|(?:target|tracking|phenotype)_?id|hybridization ref|composite element ref",
)
SAMPLE_CORNER = _any_of(
    rf"(?:sample|cell(?:[ _.]?line)?|patient|subject|donor|individual|participant|barcode|specimen)s?{_ID}"
)
UNNAMED = _any_of(r"|#|x|v1|unnamed: 0|\.\.\.1|index|no\.?|row(?:[ _.]?names?)?")
ID_NAME = _any_of(FEATURE_CORNER.pattern, SAMPLE_CORNER.pattern, r"ids?|names?|identifier|accession|.*[ _.]id")

# Columns that may hold numbers and yet are not measurements, by what the rows are.
ANNOTATIONS = {
    "feature": _any_of(
        FEATURE_CORNER.pattern,
        "sum|mean|average|median",
        rf"{_CHROMOSOME}|strand|{_OF_FEATURE}{_END}{_UNIT}?|{_END}{_UNIT}",  # a bare "Start" may be a sample
        _STATISTIC,
        r"id|name|description|cytoband|locus id|gweight|entrez.*|ncbi.*id|gene[ _.](?:strand|width|size|version)",
        r"fc|logcpm|stat|statistic|sd|stdev|variance|dispersion|(?:mean|avg|average)[ _.]?(?:expr(?:ession)?|counts?)",
        r"(?:(?:gene|transcript|exon|effective)[ _.]?)?length|gc[ _.]content|(?:.*[ _.])?detection[ _.]?p.*",
    ),
    "sample": _any_of(
        SAMPLE_CORNER.pattern,
        "sum|mean|average|median",
        r"id|age|sex|gender|batch|plate|group|class|label|condition|treatment|dose|replicate|time[ _.]?point",
        r"bmi|rin|pmi|time|days?|hours?|lane|run",
    ),
}

# Ids that give an axis away when most of its names match.
FEATURE_IDS = _any_of(
    r"ENS[A-Z]*[GTPE]\d{11}(?:[._|].*)?|[NX][MRP]_\d{6,}(?:\.\d+)?|FB(?:gn|tr)\d{7}|WBGene\d{8}",
    r"AT[1-5CM]G\d{5}(?:\.\d+)?|Y[A-P][LR]\d{3}[WC](?:-[A-Z])?|.+_(?:at|st)|ILMN_\d+|A_\d\d_P\d+",
    r"cg\d{8}(?:_\w+)?|rs\d{3,}|[a-z]{3}-(?:mir|let)-.+|HMDB\d{5,}|chr\w+[:_-]\d+(?:[:_-].+)?",
    r"(?:sp\|)?[OPQ]\d[A-Z\d]{3}\d(?:[-;|].+)?(?<![OPQ]\d{5})",  # P00001 could as well be a patient
)
SAMPLE_IDS = _any_of(
    r"(?:GSM|[SED]R[RXS]|SAM(?:N|EA|D))\d{4,}(?:[._].*)?|(?:TCGA|GTEX|TARGET)[-.].+|ACH-\d{6}|(?:HG|NA)\d{5}",
    r"(?:.*[_:#-])?[ACGT]{14,16}(?:[-._]\d+)*|.+\.(?:bam|cel|idat|raw|mzml)(?:\.gz)?",
)
# What stands before the number in ids such as gene_1 or Sample12.
FEATURE_STEMS = _any_of(FEATURE_CORNER.pattern, "feat|prot|pep|metab|lipid|snp|marker|analyte|species|zotu|var|item")
SAMPLE_STEMS = _any_of(SAMPLE_CORNER.pattern, "samp|smp|subj|obs|mouse|rep|wt|ko|ctrl|control|case|treated|tumou?r")
# Common human and mouse symbols, and large families: any broad list of genes has a few percent of these.
GENE_SYMBOLS = _any_of(
    "ACTB|ACTG1|AKT1|ALB|APOE|B2M|BCL2|BRCA[12]|CCND1|CD3[DEG]|CD8[AB]|CD79[AB]|CDK[1246]|CDKN[12][AB]|EEF1A1",
    "EGFR|EPCAM|ERBB2|ESR1|FOXP3|GAPDH|GATA3|HPRT1|IFNG|IL1B|IL6|KRAS|LYZ|MALAT1|MKI67|MS4A1|MYC|NKG7|PTEN",
    "PTPRC|SOX2|STAT[13]|TGFB1|TNF|TOP2A|TP53|TRP53|VEGFA|VIM|XIST|A1BG|A2M|XKR4",
    r"(?:ZNF|ZFP|TMEM|CCDC|LINC|KIAA|OLFR|CXCL|KRT|M?RP[LS])\d+[A-Z]?|(?:SLC|CYP|COL)\d+[A-Z]\d+|ABC[A-G]\d+",
    r"C\d+orf\d+|HLA-[A-Z]+\d?|MT-(?:CO|ND|ATP)\d|NDUF[ABSV]\d+|\d{7}[A-Z]\d\dRik",
)
# What spreadsheets make of MARCH1, SEPT2 or DEC1.
_MONTH = r"(?:feb|m[aä]r|mrz|apr|sept?|o[ck]t|nov|de[cz])"
DATES = _any_of(
    rf"\d\d?[-. ]+{_MONTH}(?:-\d+)?|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d(?: 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{{4}}"
)


def names_ids(heading: str) -> bool:
    """Whether a column of this name holds ids."""
    return bool(ID_NAME.fullmatch(heading.lstrip("# ")))
