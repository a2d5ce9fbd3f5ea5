"""The commands and their options. An option that is not given is None: the library's default."""

import math
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path
from typing import Any, NoReturn

from ivmf import __version__

DEFAULT_LEVEL = 0.9
FEATURES = ("row_features", "col_features")
ISVD_METHODS = ("joint", "isvd0", "isvd1", "isvd2", "isvd3", "isvd4", "lp")
PCA_METHODS = {"pca": "centers", "pca-vertices": "vertices", "pca-complete": "complete"}
MODELS = {"BayesianImputer": "imputer", "BayesianMF": "bayes", "CMC": "cmc", "PMF": "pmf"}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_RENAMED = {"n_components": "rank", "random_state": "seed"}
_LAYOUTS = {"wide": "--table", "transposed": "--transposed", "long": "--long"}
_OF_FITS = ("checkpoint", "checkpoint_every", "time_limit", "random_state", "max_iter")
_MODEL = "the model.npz that `ivmf complete` wrote, or its folder"


def flag(name: str) -> str:
    """Return the option that sets the library's parameter `name`."""
    return "--" + _RENAMED.get(name, name).replace("_", "-")


def as_flags(options: Mapping[str, Any]) -> str:
    """Write the library's parameters as options for a shell. ``...`` is a value left open."""
    words = []
    for name, value in options.items():
        if name == "layout" and value is not ...:
            words.append(_LAYOUTS[value])
        elif name == "model":
            words.append(f"--model {MODELS[value]}")
        elif value is False:
            words.append(flag(f"no_{name}"))
        elif value is True or value is ... or value is None:
            words.append(flag(name))
        else:
            items = [",".join(map(str, value))] if name == "skip" else value
            for item in map(str, items if isinstance(items, list) else [items]):
                words.append(flag(name) + " ="[item.startswith("-")] + shlex.quote(item))
    return " ".join(words)


def thresholds(options: Namespace) -> dict[str, float]:
    """Return the thresholds of a probability that were given, as the library's arguments."""
    sides = {"above": options.threshold_above, "below": options.threshold_below}
    return {side: value for side, value in sides.items() if value is not None}


def given(
    options: Namespace, names: Iterable[str], accepted: Container[str], by: str
) -> dict[str, Any]:
    """Return those of the options `names` that were given, and refuse any that are not accepted."""
    values = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    for name in values:
        if name not in accepted:
            raise ValueError(f"{flag(name)} does not apply to {by}")
    return values


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ivmf: error: {message} (see {self.prog} --help)\n")


def _number(kind: type, wanted: str, is_valid: Callable[[Any], bool]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            if is_valid(value := kind(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return convert


_COUNT = _number(int, "a whole number of at least 1", lambda n: n >= 1)
_SEED = _number(int, "a whole number from 0 to 4294967295", lambda n: 0 <= n < 2**32)
_SIZE = _number(float, "a number of at least 0", lambda x: 0 <= x < math.inf)
_FINITE = _number(float, "a number", math.isfinite)
_LEVEL = _number(float, "a number between 0 and 1, such as 0.9", lambda x: 0 < x < 1)


def duration(text: str) -> float:
    """Return the seconds in ``90``, ``90s``, ``30m``, ``2h``, ``1:30:00`` or ``2-12:00:00``."""
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+)([smhd]?)", text):
        return float(match[1]) * _SECONDS[match[2]]
    # 1:30 is refused: some schedulers read hours and minutes, and others minutes and seconds.
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        parts = zip(match.groups("0"), "dhms", strict=True)
        return sum(float(count) * _SECONDS[unit] for count, unit in parts)
    raise ArgumentTypeError(f"expected a duration such as 90, 30m, 2h or 1:30:00, not {text!r}")


def _support(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        lo, hi = text.split(",")
        if (ends := (float(lo or "-inf"), float(hi or "inf")))[0] < ends[1]:
            return ends
    raise ArgumentTypeError(f"expected the lowest and the highest value, as 0,100, not {text!r}")


def _unambiguous(words: Sequence[str]) -> list[str]:
    """Keep --log from taking the input for a column, and --support from missing a minus sign."""
    found: list[str] = []
    for word in words:
        if found[-1:] == ["--support"]:
            found[-1] += f"={word}"
            continue
        if found[-1:] == ["--log"] and glob(word) + glob(escape(word)):  # noqa: PTH207
            found[-1] = "--log="
        found.append(word)
    return found


def _add_format(add: Callable[..., Any]) -> None:
    add("--header", action=BooleanOptionalAction, help="whether the file names its columns")
    add("--sep", help="the field separator, such as ';' or tab")
    add("--encoding", help="of a text file, if not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", help="of a workbook, by name or by position from 0; '*' stacks them all")


def _add_ids(add: Callable[..., Any]) -> None:
    add("--row", action="append", metavar="COLUMN", help="the row ids; repeat to join columns")
    add("--col", action="append", metavar="COLUMN", help="the column ids, likewise")


def _main_options(parser: ArgumentParser) -> Callable[..., Any]:
    """Start the help with the few options that most people need."""
    return parser.add_argument_group("main options").add_argument


def _add_output(add: Callable[..., Any], *, report: bool = True) -> None:
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for results")
    if report:
        add("--report", action="store_true", help="also write report.html, to read and to send")


def _add_reading(parser: ArgumentParser, main: Callable[..., Any] | None) -> None:
    """A laboratory's usual needs go among the `main` options, if the command is for its files."""
    parser.add_argument("input", metavar="FILE", help="CSV or similar, .xlsx, Parquet or an array")
    parser.add_argument("more_files", nargs="*", metavar="FILE", help="more, a folder or a pattern")

    def group(title: str, about: str | None = None) -> Callable[..., Any]:
        return parser.add_argument_group(title, about).add_argument

    add = main or group("samples and limits")
    add("--samples", metavar="FILE", help="a sample sheet, whose columns become covariates")
    add("--drop", action="append", metavar="COL=VALUE", help="leave out controls or field blanks")
    add("--measurements", action="append", metavar="COLS", help="the analytes, as 'LFQ *' or Au:Zr")
    about = "the limit of a non-detect that states none: a number, a file of limits, or min"
    add("--below", metavar="LIMIT", help=about)
    about = "what the file has in place of a non-detect, such as 0 or ''"
    add("--stand-in", action="append", metavar="CELL", help=about)

    add = group("the layout", "`ivmf inspect FILE` shows how a file is read.")
    layouts = ("each line is a sample", "each line is an analyte", "each line is one result")
    for (layout, option), about in zip(_LAYOUTS.items(), layouts, strict=True):
        add(option, dest="layout", action="store_const", const=layout, help=about)
    about = "join the sample sheet by order, and not by id"
    add("--samples-in-order", action="store_const", const=True, help=about)
    add("--lines", metavar="A-B", help="read only these lines")
    add("--skip", action="append", metavar="N,A-B", help="lines to leave out")

    about = "COLS is names, positions from 0, spans or patterns, such as Au:Zr,pH or 'LFQ *'."
    add = group("the roles of columns", f"{about} These options can repeat.")
    add("--covariates", action="append", metavar="COLS", help="inform the fit, and are not imputed")
    add("--ignore", action="append", metavar="COLS", help="only copy these to the results")
    add("--text", action="append", metavar="COLS", help="are text, whatever they look like")
    add("--flag", action="append", metavar="COLS", help="qualifiers; COL=X if X means censored")
    add("--limit", action="append", metavar="COLS", help="detection limits")
    add("--unit", action="append", metavar="COLS", help="units")
    add("--index-col", metavar="COLUMN", help="the row labels, by name or by position from 0")
    add("--no-index-col", dest="index_col", action="store_const", const=False, help="it has none")
    add("--pairs", action=BooleanOptionalAction, help="neighbouring columns are a range's ends")

    add = group("long files")
    _add_ids(add)
    add("--value", metavar="COLUMN", help="the column of values")
    rules = ["keep", "mean", "first", "last", "hull", "error"]
    add("--duplicates", choices=rules, help="for repeated cells (default: keep each)")

    add = group("cells")
    add("--above", metavar="LIMIT", help="as --below, for an upper limit: a number, a file or max")
    add("--missing", action="append", metavar="CELL", help="a code for a missing value, as -999")
    add("--measured", action="append", metavar="FLAG", help="a qualifier that censors nothing")
    about = "convert each analyte to its commonest unit"
    add("--convert-units", action="store_const", const=True, help=about)
    add("--decimal", metavar="MARK", help="'.' or ','")
    add("--thousands", metavar="MARK", help="',' or '.', or '' for none")

    add = group("the file's format")
    _add_format(add)
    add("--header-row", type=_COUNT, metavar="N", help="the line, from 1, that holds the names")
    add("--gap-at", metavar="COLUMN", help="the column that rows lack if they end early")
    add("--variable", metavar="NAME", help="the array to read from a .npz or .mat file")


def _add_inspect(parser: ArgumentParser) -> None:
    main = _main_options(parser)
    main("-o", "--output", type=Path, metavar="FILE", help="write the table as CSV")
    _add_reading(parser, main)


def _add_subject(add: Callable[..., Any]) -> None:
    add("--subject", metavar="COLUMN", help="what was sampled repeatedly (default: found)")
    about = "take all rows as independent"
    add("--no-subject", dest="subject", action="store_const", const=False, help=about)


def _add_logs(add: Callable[..., Any]) -> None:
    about = "model the logarithms of all columns, or of these (default: chosen by column)"
    add("--log", nargs="?", const="", action="append", metavar="COLS", help=about)
    add("--no-log", dest="log", action="store_const", const=[], help="take no logarithms")


def _add_groups(add: Callable[..., Any]) -> None:
    add("--by", metavar="COLUMN", help="the groups of rows in the report (default: chosen)")


def _add_threads(add: Callable[..., Any]) -> None:
    add("--threads", type=_COUNT, metavar="N", help="(default: all that are available)")
    add("-q", "--quiet", action="store_true", help="show no progress")


def _add_blanks(add: Callable[..., Any]) -> None:
    add("--blanks", choices=["auto", "random"], help="auto learns whether a blank is too faint")


def _add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--plot", action="store_true", help="also write pictures")
    add("--seed", dest="random_state", type=_SEED, default=0, metavar="N", help="(default: 0)")
    add("--max-iter", type=_COUNT, metavar="N", help="the most steps of an iterative fit")
    add("--tol", type=_SIZE, help="stop at a step that gains less than this share")
    _add_threads(add)
    about = "With a checkpoint, SIGTERM, SIGUSR1 and the time limit save and exit with code 75."
    add = parser.add_argument_group("batch jobs", about).add_argument
    add("--mpi", action="store_true", help="run as one rank of mpiexec or srun")
    add("--checkpoint", type=Path, metavar="DIR", help="save progress here, and resume from it")
    add("--checkpoint-every", type=duration, metavar="DURATION", help="(default: 300 seconds)")
    add("--time-limit", type=duration, metavar="DURATION", help="such as 90, 30m, 2h or 1:30:00")


def _add_decompose(parser: ArgumentParser) -> None:
    add = _main_options(parser)
    _add_output(add)
    about = "an interval SVD (default: joint), or principal components"
    add("--method", choices=[*ISVD_METHODS, *PCA_METHODS], default="joint", help=about)
    about = "the number of components (default: chosen by cross-validation)"
    add("--rank", dest="n_components", type=_COUNT, metavar="R", help=about)
    add("--standardize", action=BooleanOptionalAction, help="centre and scale each column")
    add("--support", type=_support, metavar="LO,HI", help="the possible values, to close open ends")
    _add_groups(add)

    add = parser.add_argument_group("the interval SVD").add_argument
    about = "which factors are ranges: all, only the singular values (default), or none"
    add("--target", choices=["a", "b", "c"], help=about)
    add("--alignment", choices=["optimal", "stable", "greedy"], help="for isvd1 to isvd4")
    add("--sparse", action="store_true", help="FILE has a cell on each line, and the others are 0")
    _add_reading(parser, None)
    _add_running(parser)


def _add_complete(parser: ArgumentParser) -> None:
    main = _main_options(parser)
    _add_output(main)
    _add_groups(main)
    _add_reading(parser, main)

    add = parser.add_argument_group("the model").add_argument
    about = "(default: imputer for a laboratory's table, and bayes for a sparse matrix)"
    add("--model", choices=list(MODELS.values()), help=about)
    about = "the number of factors for bayes (default: chosen), cmc and pmf (default: 10)"
    add("--rank", dest="n_components", type=_COUNT, metavar="R", help=about)
    add("--floor", metavar="LIMIT", help="values at or under it are censored: a number or a file")
    add("--ceiling", metavar="LIMIT", help="values at or over it are censored")
    _add_logs(add)
    add("--discrete", action="append", metavar="COLS", help="are on steps, such as 0/1 or grades")
    add("--no-discrete", dest="discrete", action="store_const", const=[], help="(default: found)")
    _add_blanks(add)
    add("--outliers", action=BooleanOptionalAction, help="set unlikely cells aside (the default)")
    add("--support", type=_support, metavar="LO,HI", help="the possible values; ',' for any")
    add("--keep-data", action="store_true", help="keep the input's cells in model.npz")
    add("--level", type=_LEVEL, help="of the credible intervals (default: 0.9)")
    _add_subject(add)
    add("--draws", type=_COUNT, metavar="M", help="write M imputed tables, for R's mice")
    add("--resolution", type=_SIZE, metavar="STEP", help="bayes: of a discrete scale")
    add("--draw-memory", type=_SIZE, metavar="MB", help="bayes: for kept draws")
    add("--pattern", action=BooleanOptionalAction, help="bayes: learn from which cells are known")
    add("--row-features", metavar="FILE", help="bayes: a table with a line for each row id")
    add("--col-features", metavar="FILE", help="bayes: the same for column ids")
    add("--penalty", choices=["frobenius", "trace", "double_trace", "exact"], help="cmc")
    add("--solver", choices=["als", "sgd"], help="cmc (default: als)")
    add("--alpha", type=_SIZE, help="cmc, pmf: the penalty's weight (default: chosen)")
    add("--biases", action=BooleanOptionalAction, help="cmc, pmf: for each row and column")
    add("--learning-rate", type=_SIZE, metavar="RATE", help="the first step of SGD")
    _add_running(parser)


def _add_regress(parser: ArgumentParser) -> None:
    main = _main_options(parser)
    main("--formula", required=True, metavar="TERMS", help="such as 'site + year' or 'dose * sex'")
    _add_output(main)
    _add_subject(main)

    add = parser.add_argument_group("the model").add_argument
    add("--normalize", action="store_true", help="first remove each sample's overall intensity")
    _add_blanks(add)
    _add_logs(add)
    add("--level", type=_LEVEL, help="of the confidence intervals (default: 0.9)")
    _add_reading(parser, main)
    _add_threads(parser.add_argument_group("running").add_argument)
    parser.set_defaults(plot=False, by=None, **dict.fromkeys(_OF_FITS))


def _model_file(path: str) -> str:
    return str(Path(path, "model.npz")) if Path(path).is_dir() else path


def _add_thresholds(add: Callable[..., Any], purpose: str) -> None:
    """The names differ from those of the readers' limits, which have the same flags."""
    for side in ("above", "below"):
        about = f"{purpose} the probability of a value {side} this"
        add(f"--{side}", dest=f"threshold_{side}", type=_FINITE, metavar="VALUE", help=about)


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=_model_file, help=_MODEL)
    add("input", metavar="PAIRS", help="a file with a row id and a column id on each line")
    add("--level", type=_LEVEL, help="of the intervals, if the model has them (default: 0.9)")
    _add_thresholds(add, "also print")
    add("--row-features", metavar="FILE", help="of row ids that the fit never saw")
    add("--col-features", metavar="FILE", help="the same for column ids")
    add = parser.add_argument_group("reading the pairs").add_argument
    _add_ids(add)
    _add_format(add)


def _add_recommend(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=_model_file, help=_MODEL)
    add("rows", nargs="*", metavar="ROWS", help="row ids, or a file of them (default: all)")
    add("-n", type=_COUNT, default=10, help="columns for each row (default: 10)")
    about = "(default: choice for ratings and clicks, probability with a threshold, else value)"
    add("--by", choices=["auto", "value", "choice", "probability"], default="auto", help=about)
    _add_thresholds(add, "rank by")
    add("--ascending", action="store_true", help="low values are the good ones")
    add("--among", action="append", metavar="COLS", help="a column id, or a file of them; repeats")
    add("--new", action="append", metavar="FILE", help="the cells of new rows, in place of ROWS")
    add("--seen", action="append", metavar="FILE", help="what rows have had (default: the input)")
    add = parser.add_argument_group("reading --new and --seen").add_argument
    _add_ids(add)
    add("--value", metavar="COLUMN", help="the column of values")
    _add_format(add)


def _add_transform(parser: ArgumentParser) -> None:
    parser.add_argument("saved", metavar="MODEL", type=_model_file, help=_MODEL)
    main = _main_options(parser)
    _add_output(main, report=False)
    main("--level", type=_LEVEL, help="of the credible intervals (default: 0.9)")
    _add_reading(parser, main)
    _add_threads(parser.add_argument_group("running").add_argument)
    parser.set_defaults(plot=False, report=False, **dict.fromkeys(_OF_FITS))


def parse(arguments: Sequence[str] | None) -> Namespace:
    """Return the options, or exit with help or with one line about a mistake."""
    about = "Analyse tables with non-detects, missing values or ranges. Start with `ivmf inspect`."
    parser = _Parser(prog="ivmf", description=about)
    parser.add_argument("--version", action="version", version=f"ivmf {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str, usage: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", usage=f"ivmf {name}{usage}",
            prog=f"ivmf {name}",
        )  # fmt: skip

    _add_inspect(command("inspect", "show how a file is read", " FILE [-o tidy.csv] [...]"))
    _add_complete(command("complete", "impute censored and missing values", " FILE -o DIR [...]"))
    _add_regress(command("regress", "test effects in every column", " FILE --formula TERMS -o DIR"))
    _add_decompose(command("decompose", "factor a table of ranges", " FILE -o DIR [...]"))
    _add_transform(command("transform", "impute new rows by a saved model", " MODEL FILE -o DIR"))
    _add_predict(command("predict", "print a model's values for some cells", " MODEL PAIRS [...]"))
    _add_recommend(command("recommend", "print each row's best columns", " MODEL [ROWS] [...]"))
    command("info", "show versions, processor features and threads", "")
    words = _unambiguous(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["recommend"]:  # Its optional ROWS may come after an option.
        options = commands.choices["recommend"].parse_intermixed_args(words[1:])
        return Namespace(command="recommend", **vars(options))
    options = parser.parse_args(words)
    for name in ("time_limit", "checkpoint_every"):
        if getattr(options, name, None) is not None and options.checkpoint is None:
            commands.choices[options.command].error(f"{flag(name)} needs --checkpoint DIR")
    if getattr(options, "by", None) is not None and not options.report:
        commands.choices[options.command].error("--by needs --report")
    if options.command == "complete" and options.subject is not None and not options.report:
        commands.choices["complete"].error("--subject and --no-subject need --report")
    return options
