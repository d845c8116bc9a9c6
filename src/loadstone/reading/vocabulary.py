"""What headings and ids say about a column or a row, whichever tool wrote them. Patterns ignore case."""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    """Compile alternatives. Outside brackets, a space stands for any punctuation, which R and people rewrite freely."""
    return re.compile(re.sub(r" (?![^\[]*\])", lambda _: r"(?:(?:[^\w\t]|_)+)", "|".join(patterns)), re.IGNORECASE)


def _listed(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


CHROMOSOME = r"#? ?(?:(?:gene|tx|transcript|peak) ?)?(?:chr|chrom|chromosome|chromosome_name|seqnames?)"
_OF_FEATURE = r"(?:chrom|tx|gene|transcript|cds|peak)"
_END = r"[ _.]?(?:start|end|stop)"
_UNIT = r"(?: pos(?:ition)?| bp ?)"
COORDINATE = rf"(?:{_OF_FEATURE}?{_END}{_UNIT}?|tss|pos|position|mapinfo)"
POSITION = any_of(rf"{CHROMOSOME}|{COORDINATE}|strand|width")
# The results of a test, perhaps with the name of its contrast before or after.
_CONTRAST = r"(?:.*[ _.:])?(?:{})(?:[ _.:(].*)?"
# Worked out from the samples that stand beside them. But a table of nothing else is a matrix of ratios or means.
DERIVED = any_of(
    _CONTRAST.format(r"log ?(?:2|10)? ?(?:fc|fold ?change|ratio)\)?|fold ?change|lfc|log(?:2|10)\(.+/.+"),
    _CONTRAST.format(r"mean|average|avg|base ?mean[a-z]?|std? ?dev|-? ?log10 ?p\)?"),
    r"(?:total )?(?:intensity|ibaq|area|height|abundance|counts?|reads)",
)
MOMENTS = any_of(r"(?<![a-z])(?:mean|average|avg|median|sd|sem?|cv|rsd|min|max)(?![a-z])")
# Names of annotations that samples bear too: room temperature, frontal cortex, first-degree relatives.
AMBIGUOUS = any_of(r"rt|mass|pep|pi|mw|cv|nr|ccs|spec|flag|psm|aas|fc|sd|stat|peak|protein|peptide|compound|fdr ?\d+")
_STATISTIC = _CONTRAST.format(r"lfcse|base ?mean|ave ?expr|(?:adj ?)?[pq] ?val(?:ue)?s?|p ?adj(?:ust(?:ed)?)?|fdr")
TOTALS = any_of(r"(?:grand |row ?|col(?:umn)? ?)?(?:totals?|sums?|means?|average|median):?")
# What an assay reports of itself among its samples. LOD_1 may be a sample.
LIMITS = any_of(
    r"(?:(?:plate|max|maximum) ?)?(?:[lu]?lo[dq]|lql)(?: [a-z]{3}.*|\s*[(\[].*)?",
    r"(?:(?:lower|upper) )?(?:limit of (?:detection|quantifi?c?t?ation)|detection limit).*",
    r"lowest quantifiable level|missing (?:data )?freq.*|normali[sz]ation|assay warning",
)
# Features of a protein search that are none of the samples' own: how their ids start, and the columns that mark them.
ARTEFACT_IDS = {
    "decoy": any_of(r"(?:REV__|(?-i:rev_(?:[A-Z]|sp\||tr\|)|DECOY_|decoy_|XXX_)|#DECOY#).+"),
    "contaminant": any_of(r"(?:(?:sp|tr)\|)?(?:CON__|contam_|contaminant_|(?-i:Cont_[A-Z]|cRAP[-_])|#CONTAM#).+"),
}
ARTEFACT_COLUMNS = {
    "decoy": any_of(r"(?:[cp]g? )?(?:reverse|(?:is ?)?decoy)"),
    "contaminant": any_of(r"(?:[cp]g? )?(?:potential |is ?)?contaminant"),
}

# Names for a column of ids. The first two also say what the rows are.
_ID = r"(?:[ _.-]?(?:ids?|names?|symbols?|identifier|accession|barcode|number|no))*"
FEATURE_CORNER = any_of(
    r"(?:gene|feature|probe(?: ?set)?|transcript|protein|peptide|metabolite|compound|cpg|peak|mirna|otu"
    rf"|asv|taxon|variable|symbol|hugo|hgnc|entrez(?: ?gene)?|ensembl(?: ?gene)?|uniprot|ilmn)s?{_ID}",
    r"id_ref|(?:target|tracking|phenotype)_?id|hybridization ref|composite element ref",
)
SAMPLE_CORNER = any_of(
    rf"(?:sample|cell(?: ?line)?|patient|subject|donor|individual|participant|barcode|specimen)s?{_ID}"
)
UNNAMED = any_of(r"|#|x|v1|unnamed 0|\.\.\.1|index|idx|no\.?|row(?: ?(?:names?|number|no))?")
ID_NAME = any_of(FEATURE_CORNER.pattern, SAMPLE_CORNER.pattern, r"ids?|names?|identifier|accession|.*[ _.]id")
# Numbers that say when or where a sample was run, and not which it is.
ORDER = any_of(
    r"(?:.* ?)?(?:order|rank|position|injection|sequence)(?: ?(?:id|no|number))?|(?:run|well|row) ?(?:id|no|number)?"
)
# Columns in which the rows of one sample differ, in a sheet with a row for each lane or run.
PER_RUN = any_of(r"(?:.* )?(?:fastq|fq|bam|lane|run|file|filename|read|r[12]|flowcell|unit|fraction|srr)s?\d?(?: .*)?")

# Columns that may hold numbers and yet are not measurements, by what the rows are.
ANNOTATIONS = {
    "feature": any_of(
        FEATURE_CORNER.pattern,
        "sum|mean|average|median",
        rf"{CHROMOSOME}|strand|{_OF_FEATURE}{_END}{_UNIT}?|{_END}{_UNIT}",  # a bare "Start" may be a sample
        _STATISTIC,
        LIMITS.pattern,
        r"id|name|description|cytoband|locus id|gweight|entrez.*|ncbi.*id|gene (?:strand|width|size|version)",
        r"logcpm|statistic|stdev|variance|dispersion|(?:mean|avg|average) ?(?:expr(?:ession)?|counts?)",
        r"(?:(?:gene|transcript|exon|effective) ?)?length|gc content|(?:.*[ _.])?detection ?p.*",
    ),
    "sample": any_of(
        SAMPLE_CORNER.pattern,
        "sum|mean|average|median|std ?dev",
        r"id|age|sex|gender|batch|plate|group|class|label|condition|treatment|dose|replicate|time ?point",
        r"bmi|rin|pmi|time|days?|hours?|lane|run",
        r"idx|index|row(?: ?number)?|(?:(?:run|injection|inj|acquisition) ?)?order|injection|(?:batch|plate|run) ?id",
        r"(?:is ?)?(?:qc|blank|outlier)|flag|qc (?:warning|deviation|flag).*",
    ),
}

# The words of a heading. Some say what was measured, some describe a feature or its evidence, and some only qualify.
_WORD = re.compile(r"(?i:ibaq|empai|mzx?ml)(?![a-z])|pI\b|[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])|\d+|[#%]")
_MASS_TO_CHARGE = re.compile(r"(?<![a-z])m[/._]z(?![a-z])", re.IGNORECASE)
QUANTITIES = _listed(
    "ratio intensity intensities abundance abundances area height quantity lfq ibaq empai nsaf signal count counts",
    "reads fpkm fpkms rpkm rpkms tpm tpms cpm cpms",
)
DESCRIPTORS = _listed(
    "peptide peptides psm psms spectra spectrum spectral spec score scores coverage probability prob confidence pep",
    "mz mzmin mzmax mzmed mass weight mw rt rtmin rtmax rtmed retention charge length aas pi ppm error stderr stdev",
    "sd cv rsd rank rating npeaks peaks scans ccs fwhm sequences precursors proteins nbeads missing flag index idx",
    "number num nr # %",
)
QUALIFIERS = _listed(
    "log total unique razor combined top max min mean avg average median sum summed raw read expected corrected",
    "scaled normalized normalised norm unshared reporter peak row of in per time mol molecular calc theoretical",
    "neutral monoisotopic precursor protein sequence percent da k kda minutes sec quantified identified all x",
)
# Samples that are meant to be unlike the others.
CONTROLS = _listed("blank blk control ctrl mock pool pooled qc ntc neg water buffer input igg")

FILE_SUFFIX = r"(?:\.(?:raw|d|wiff2?|htrms|dia|mzx?ml|cdf|bam|cram|cel|idat|f(?:ast)?q|txt|gz))+$"
FILE_NAME = any_of(f".+{FILE_SUFFIX}")

# Ids that give an axis away when most of its names match.
FEATURE_IDS = any_of(
    r"ENS[A-Z]*[GTPE]\d{11}(?:[._|].*)?|[NX][MRP]_\d{6,}(?:\.\d+)?|FB(?:gn|tr)\d{7}|WBGene\d{8}",
    r"AT[1-5CM]G\d{5}(?:\.\d+)?|Y[A-P][LR]\d{3}[WC](?:-[A-Z])?|.+_(?:at|st)|ILMN_\d+|A_\d\d_P\d+",
    r"cg\d{8}(?:_\w+)?|rs\d{3,}|[a-z]{3}-(?:mir|let)-.+|HMDB\d{5,}|chr\w+[:_-]\d+(?:[:_-].+)?",
    r"(?:sp\|)?[OPQ]\d[A-Z\d]{3}\d(?:[-;|].+)?(?<![OPQ]\d{5})",  # P00001 could as well be a patient
)
SAMPLE_IDS = any_of(
    r"(?:GSM|[SED]R[RXS]|SAM(?:N|EA|D))\d{4,}(?:[._].*)?|(?:TCGA|GTEX|TARGET)[-.].+|ACH-\d{6}|(?:HG|NA)\d{5}",
    r"(?:.*[_:#-])?[ACGT]{14,16}(?:[-._]\d+)*|.+\.(?:bam|cel|idat|raw|mzml)(?:\.gz)?",
)
# What stands before the number in ids such as gene_1 or Sample12.
FEATURE_STEMS = any_of(FEATURE_CORNER.pattern, "feat|prot|pep|metab|lipid|snp|marker|analyte|species|zotu|var|item")
SAMPLE_STEMS = any_of(
    SAMPLE_CORNER.pattern, "samp|smp|subj|obs|mouse|rat|animal|plant|rep|wt|ko|ctrl|control|case|treated|tumou?r"
)
# Common human and mouse symbols, and large families: any broad list of genes has a few percent of these.
GENE_SYMBOLS = any_of(
    "ACTB|ACTG1|AKT1|ALB|APOE|B2M|BCL2|BRCA[12]|CCND1|CD3[DEG]|CD8[AB]|CD79[AB]|CDK[1246]|CDKN[12][AB]|EEF1A1",
    "EGFR|EPCAM|ERBB2|ESR1|FOXP3|GAPDH|GATA3|HPRT1|IFNG|IL1B|IL6|KRAS|LYZ|MALAT1|MKI67|MS4A1|MYC|NKG7|PTEN",
    "PTPRC|SOX2|STAT[13]|TGFB1|TNF|TOP2A|TP53|TRP53|VEGFA|VIM|XIST|A1BG|A2M|XKR4",
    r"(?:ZNF|ZFP|TMEM|CCDC|LINC|KIAA|OLFR|CXCL|KRT|M?RP[LS])\d+[A-Z]?|(?:SLC|CYP|COL)\d+[A-Z]\d+|ABC[A-G]\d+",
    r"C\d+orf\d+|HLA-[A-Z]+\d?|MT-(?:CO|ND|ATP)\d|NDUF[ABSV]\d+|\d{7}[A-Z]\d\dRik",
)
# What spreadsheets make of MARCH1, SEPT2 or DEC1.
_MONTH = r"(?:feb|m[aä]r|mrz|apr|sept?|o[ck]t|nov|de[cz])"
DATES = any_of(
    rf"\d\d?[-. ]+{_MONTH}(?:-\d+)?|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d(?: 00:00:00)?|\d\d?[/.]\d\d?[/.]\d{{4}}"
)


def names_ids(heading: str) -> bool:
    """Whether a column of this name holds ids."""
    return bool(ID_NAME.fullmatch(heading.lstrip("# ")))


def names_feature(name: str) -> bool:
    """Whether a name is known as that of a gene, a protein or a probe."""
    return bool(FEATURE_IDS.fullmatch(name) or GENE_SYMBOLS.fullmatch(name))


def words(heading: str) -> list[str]:
    """Split a heading at punctuation, digits and capitals: "NumberPSM_2" is number, psm and 2."""
    return [word.lower() for word in _WORD.findall(_MASS_TO_CHARGE.sub("mz", heading))]


def describes_features(heading: str) -> bool:
    """Whether a heading says no more than "Unique peptides" or "row m/z" does."""
    said = set(words(heading))
    is_summary = len(said) > 1 and not said.isdisjoint(("median", "sum", "summed", "max"))
    rest = said - QUALIFIERS
    return bool(rest & DESCRIPTORS or (rest and is_summary)) and rest <= DESCRIPTORS | QUANTITIES
