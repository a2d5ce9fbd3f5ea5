"""What names suggest. A name only proposes a reading, and `checks` decides whether it stands."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ivmf._inputs.roles import words_of
from ivmf._runtime.units import split_unit

# Columns that are about another column.
CENSORED = r"cen(?:s|sor|sored|soring)?|non ?detect(?:ed)?|not detected|nd|bdl|lt|below(?: \w+)?"
DETECTED = r"detect(?:ed|ion)?|d"
FLAG = r"qual(?:ifiers?)?|[a-z]*flags?"
SURELY_FLAG = rf"{FLAG}|rmk|relation|operator|modifier|sign|{CENSORED}"
DETECTION_LIMIT = r"l?lod|[mesi]?dl|detection"
OTHER_LIMIT = r"l?loq|lor|[mr]?rl|rdl|(?:cr|[pesm])?ql|quanti\w+|report\w*|b[lq]{2}"
UPPER_LIMIT = "uloq|ulod|upper"
COMPANIONS = {
    "unit": "units?|uom",
    "limit": r"[lu]?lo[dq]|lor|[mresi]?dl|m?rl|(?:cr|[pesm])?ql"
    r"|(?:(?:method|lower|upper|detection|report\w*|quanti\w+) )*limits?(?: of \w+)?",
    "error": r"err(?:or)?|[12]?s[de]|rsd|cv|st(?:d ?)?dev|std$|unc(?:ertainty)?|[12]?sigma",
    "qualifier": rf"{SURELY_FLAG}|{DETECTED}|remarks?|condition|status|prefix|q",
}
GUIDELINE = (
    r"guidelines?|criteri(?:a|on)|action|screening|regulat\w+|permit\w*|legal|mcl|threshold"
    r"|confidence|acceptance|allowable|control|reference|ref|rec|recovery|rpd"
)

# The columns of a long file, in tiers from the surest name to the least sure.
ANALYTE = (
    "analytes?|param(?:eters?)?|characteristic|constituent|determin[ae]n[dt]s?|components?|element"
    "|metabolites?|lipids?|proteins?|peptides?|genes?|features?|congeners?|cytokines?"
    "|(?:bio)?markers?|pollutants?|contaminants?|substances?",
    "targets?|assay|detector|fluor|antibiotic|test|variable",
    "compounds?|chem(?:ical)?|molecule|metal|pesticide",
)
ITEM = "col|column|item|movie|film|product|book|song"
ANY_ANALYTE = "|".join([ITEM, *ANALYTE])
SAMPLE = "sample|specimen|activity|isolate"
USER = "row|user|customer|reviewer"
SOURCE = "site|station|location|loc|well|borehole|subject|patient|participant|animal|donor"
WHEN = "date|datetime|timestamp|time|ts|year|month|day|week|visit"
OF_THE_LABORATORY = r"lab\w*|analy[sz]\w+|prep\w*|extract\w*|receiv\w+|report\w*|method|updated"
REPLICATE = "rep|replicates?|run|injection|position|pos"
FRACTION = "fraction|filtered|dissolved"
OF_ANALYTES = f"{FRACTION}|speciation|basis|statistic(?:al)?|method|type|charge|ion|transition"
VALUE = (
    "values?|ratings?|score|stars|results?|measure(?:ment)?|concentration|conc|ct|cq|mic|tit(?:er|re)",
    "amount|quantity|abundance|intensity|area|response|reading|npx",
)

# The columns beside the samples of a transposed file.
MASS = "m ?z(?:med)?"
PEAK = f"{MASS}|rt(?:med)?|retention(?: time)?"
ANNOTATION = rf"{PEAK}|cas(?: ?r?n)?|mass|mw|formula|adduct|charge"
_STATISTIC = (
    r"(?:geo(?:metric)?[. ]*)?mean(?: ?(?:±|\+/-|\() ?\w+\)?)?|average|avg|median|minimum|maximum"
    r"|st(?:andard|d)?[. ]*(?:dev(?:iation)?|err(?:or)?)|std|sem|variance|range|iqr|count"
    r"|(?:\d+(?:st|nd|rd|th|%)? ?)?(?:percentile|quartile|%ile)|%? ?rsd|(?:rsd|cv) ?%|% ?cv"
)

# The labels of rows that are no samples. Python and Arrow both read these patterns.
TOTAL = r"(?:grand |sub-?)?totals?:?|sum:?"
LIMIT_ROW = (
    r"(?:[lu]?lo[dq]|lor|[mr]dl|mrl|[pe]ql|(?:method |lower |upper )?(?:det(?:ection|\.)|reporting)"
    r" limits?|limit of (?:detection|quanti[a-z]+|reporting))(?:[ :(\[].*)?"
)
SUMMARY = (
    rf"{TOTAL}|(?:{_STATISTIC}|guidelines?|criteri(?:a|on)|units?(?: symbol)?|(?:analysis )?method)"
    r"[.:]?"
)
SHORT_SUMMARY = "sd|se|cv|n|min|max"  # also a state, a compass point and people's names
NOTE = (
    r"(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|data|units?|key|legend) ?:.*"
    r"|(?:data|adapted|taken) from .*|[*†‡©].* .*|# .*|\S+ ?[=:] .* .*|(?:[^ ]+ ){6,}.*"
)
NO_SAMPLE = f"{SUMMARY}|{SHORT_SUMMARY}|{LIMIT_ROW}|dl|rl|role|{NOTE}"

_ID_WORDS = {"id", "ids", "index", "idx", "key", "code", "label", "name", "row", "rowname"}
_ID_NAMES = re.compile(
    r"(?:sample|subject|patient|specimen|station|user|item|movie|row|col|column)(?:id|no|number)?"
    r"|unnamed0"
)
RUN = "run|replicate|file"
OF_IDS = r"ids?|identifier|names?|no|number|code|index|idx|standard|abbreviation|symbol|accession"
_ANY_COMPANION = re.compile(rf"\b(?:{'|'.join(COMPANIONS.values())})\b")
_MANY_NAMES = 0.3  # as a share
_SERIAL = re.compile(r"[A-Za-z]{1,4}_?\d{2,}")
_GAPS = re.compile(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[a-z])(?=\d$|cen$|flag$|id$|ID$)|[_.\-/]"
)
_ASIDE = re.compile(r"(?<=.)[(\[][^)\]]*[ /\d].*[)\]]")
_ELEMENT = re.compile(r"^(?:Se|Nd|Cd|D$)(?![a-z])")  # and no standard error, non-detect or code
_ANALYTE_NAME = re.compile(
    r"(?:\d+ ?)?(?:A[glsu]|B[aeir]|C[adelorsu]|Fe|G[ae]|H[fg]|L[ai]|M[gno]|N[abdi]|Pb|Rb|S[bceinr]"
    r"|T[aehil]|Z[nr]|pH|NH[34]|[TD]OC|TDS|PCB|PF[A-Z]\w*|IL-?\d+"
    r"|[A-Z][a-z]?\d?O[2-5]|(?:[A-Z][a-z]2?|K2)O)(?![a-zA-Z]).*"
    r"|(?:\w+\|)?(?:[OPQ]\d[A-Z\d]{3}\d|A0A\w{7}|ENS[A-Z]+\d+|[NX]P_\d+)\b.*"
    r"|(?i:.*(?:[a-z]{3}(?:[ae]ne|[lri]one|ine|ide|ium|[rfhd]ate|ol)|acid|arsenic|lead|zinc|copper)"
    r"\b.*)"
)


@lru_cache(maxsize=4096)
def spaced(name: object) -> str:
    """Split a name into lower-case words, without its unit or any aside: `TCECen` as `tce cen`."""
    bare = _ELEMENT.sub(r"\g<0>x", _ASIDE.sub("", split_unit(str(name))[0]))
    return _GAPS.sub(" ", bare).casefold().replace("<", " below ").strip(" :")


def says(name: object, pattern: str) -> bool:
    """Whether a word of the name is one of `pattern`'s."""
    return bool(re.search(rf"\b(?:{pattern})\b", spaced(name)))


def says_only(name: object, pattern: str) -> bool:
    """Whether the name has such a word, and no others but those like `id` and `name`."""
    rest = re.sub(rf"\b(?:{pattern}|{OF_IDS})\b", "", spaced(name))
    return says(name, pattern) and not re.search(r"[^\W\d]", rest)


def is_id_name(name: object) -> bool:
    """Whether a column of this name holds labels, whatever they look like."""
    words = words_of(name)
    return bool(words and (words[-1] in _ID_WORDS or _ID_NAMES.fullmatch("".join(words))))


def companion_role(name: object) -> str | None:
    """What a column would be to another: its unit, limit, error or qualifier."""
    # Most names of a very wide table are a few letters and a number.
    if _SERIAL.fullmatch(str(name)) or not _ANY_COMPANION.search(spaced(name)):
        return None
    if says(name, "below"):
        return "qualifier"
    role = next((role for role, pattern in COMPANIONS.items() if says(name, pattern)), None)
    is_range = says_only(name, "limits?|lower|upper|low|high") and says(name, "low\\w*|upper|high")
    return None if role == "limit" and (is_range or says(name, GUIDELINE)) else role


def is_guideline(name: object) -> bool:
    """Whether a name is that of a guideline or a recovery, and not a group's, as `Recovery 2`."""
    is_standard = says(name, GUIDELINE) or re.fullmatch("limits?|standards?|eqs", spaced(name))
    return bool(is_standard) and not says(name, r"control|ref|reference|(?:screening|recovery) \d+")


def is_analyte(name: object) -> bool:
    """Whether a name is like that of an element, an ion, a compound or a protein."""
    return bool(_ANALYTE_NAME.fullmatch(str(name)[:200]))


def are_analytes(names: Sequence[object]) -> bool:
    """Whether many names are. No pattern knows them all."""
    return sum(map(is_analyte, names)) >= _MANY_NAMES * max(len(names), 1)
