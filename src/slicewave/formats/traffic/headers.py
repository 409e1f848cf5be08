"""Classification of the headers of a flow table, to find the columns that contain demands.

Only a header can mark a column as demands; numeric cells cannot. A column that might affect the result, but
whose header is inconclusive, is an error that suggests a `--column` option.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import (
    LABEL_WORDS,
    NULL_VALUES,
    fold_name,
    get_natural_sort_key,
    split_unit,
    split_words,
)
from slicewave.formats.parsing.column_options import format_column_option
from slicewave.formats.parsing.documents import explain_ambiguous_column
from slicewave.formats.parsing.flags import FALSE_VALUES, TRUE_VALUES
from slicewave.formats.parsing.units import BYTE_UNIT_PATTERN, RATE_UNITS, looks_numeric, starts_with_number
from slicewave.formats.tables.csv_files import TEXT_MARKER
from slicewave.formats.tables.table import Table

HeaderKind = Literal[
    "declared",  # explicitly a period: "period: busy", or any name after TEXT_MARKER
    "period",  # "h00", "Monday"
    "demand",  # "traffic", "Gbps"
    "statistic",  # "total", "peak"
    "description",  # "customer", "notes"
    "constraint",  # "max_hops", "via"
    "unknown",
]

# A column with one of these headers may contain either each row's time or the demands of one period.
CALENDAR_HEADERS = ("day", "weekday", "week", "month", "year")


def _build_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DEMAND_WORDS = _build_word_set(
    "demand traffic bandwidth bw rate bitrate datarate throughput capacity value volume load"
)
_DEMAND_QUALIFIERS = _build_word_set(
    "path service flow data bit required requested offered commit committed matrix"
)
# These name a period together with a number, as in "h00" or "FY26".
_NUMBERED_TIME_WORDS = _build_word_set("period h hr hour t time p slot interval d w q y fy am pm utc z")
_DAY_PART_WORDS = _build_word_set(
    "morning noon midday afternoon evening night midnight offpeak off busy rush"
)
# These name a period without a number.
_TIME_WORDS = _DAY_PART_WORDS | _build_word_set(
    "mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday "
    "jan feb mar apr may jun jul aug sep oct nov dec january february march april june july august "
    f"september october november december weekend spring summer autumn winter {' '.join(CALENDAR_HEADERS)}"
)
_STATISTIC_WORDS = _build_word_set(
    "total totals totale sum summe gesamt subtotal peak max maximum min minimum mean average avg median std "
    "stdev percentile th daily"
)
_DESCRIPTION_WORDS = LABEL_WORDS | _build_word_set(
    "priority class service type customer owner status cost price revenue weight vlan length distance dist "
    "km hops lat lon latitude longitude availability share percent arrival holding lifetime duration system"
)
_CONSTRAINT_WORDS = _build_word_set(
    "max min limit count quantity qty num protection protected backup restoration resilience redundancy "
    "redundant disjoint diverse diversity srlg via avoid exclude include route routing path direction "
    "directionality dedicated wavelength channel latency delay rtt unit units"
)
# By field: the words of a header that suggest it, and what such a column does.
_SERVICE_RULE_HINTS = {
    "avoid": ("avoid exclude", "names what the routes must not cross"),
    "disjoint_group": ("disjoint diverse diversity", "groups flows whose routes must be disjoint"),
    "protection": ("protection resilience redundancy", "says shared or 1+1"),
}
_COUNT_WORDS = _build_word_set("count quantity qty num")
_SORTABLE_PERIOD = re.compile(r"[^\d']*\d+(:\d+)*\D*|\d{4}[-\d:T Z]+")  # one counter, or an ISO 8601 time
_QUANTITY_CELL = re.compile(r"(?i)[$€£]?[\d.,]+ ?(%|[a-zµ/×]{1,6})?|\d+ ?[x×] ?\d+.*")  # "10G", "4 x 100"
_PERCENTILE_HEADER = re.compile(r"[pP]\d\d")


def parse_period_header(header: str) -> tuple[str, str]:
    """Split the header of a demand column into the period's name and the rate unit, which may be ""."""
    if header.startswith(TEXT_MARKER):
        return header[1:], ""
    name, unit = split_unit(header)
    if fold_name(unit) in RATE_UNITS.scales or BYTE_UNIT_PATTERN.fullmatch(unit):
        return name or header, unit
    return header, ""


def classify_header(header: str) -> HeaderKind:
    """Return the kind of column that `header` suggests, regardless of the other headers."""
    if header.lower().startswith((TEXT_MARKER, "period:")):
        return "declared"
    name, unit = parse_period_header(header)
    words = [] if name == unit else split_words(name)
    has_demand_word = not _DEMAND_WORDS.isdisjoint(words)
    has_number = any(map(str.isdigit, name))
    other_words = set(words) - _DEMAND_WORDS
    time_words = _TIME_WORDS | _NUMBERED_TIME_WORDS
    if other_words <= time_words | {"peak"} and (has_number or other_words & _TIME_WORDS):
        return "period"
    if other_words & _STATISTIC_WORDS and other_words <= _STATISTIC_WORDS | time_words:
        return "statistic"
    if unit and not other_words & {"per", "cost", "price"}:
        return "demand"
    if has_demand_word and other_words <= _DEMAND_QUALIFIERS:
        return "demand"
    # GNPy's "is loose?" column constrains nothing without its path column.
    if LABEL_WORDS.intersection(words[-1:]) or "loose" in other_words:
        return "description"
    if other_words & _CONSTRAINT_WORDS:
        return "constraint"
    if other_words & _DESCRIPTION_WORDS and not has_demand_word:
        return "description"
    return "unknown"


def find_numbered_series(headers: Sequence[str]) -> list[str]:
    """Return the headers that differ from another only in their numbers, such as band0 and band1."""
    patterns = [_mask_numbers(parse_period_header(header)[0]) for header in headers]
    pattern_counts = Counter(patterns)
    return [
        header
        for header, pattern in zip(headers, patterns, strict=True)
        if "0" in pattern and pattern_counts[pattern] > 1
    ]


def argsort_periods(periods: Sequence[str]) -> list[int]:
    """Return the indices of `periods` in chronological order.

    Only numbered periods and ISO 8601 times are sorted. Others, such as the date 01/02, keep their order.
    """
    order = list(range(len(periods)))
    if len(set(map(_mask_numbers, periods))) == 1 and all(map(_SORTABLE_PERIOD.fullmatch, periods)):
        order.sort(key=lambda index: get_natural_sort_key(_fold_spaces(periods[index])))
    return order


def is_unambiguous_period_series(headers: Sequence[str]) -> bool:
    """Return whether `headers`, without TEXT_MARKER, are read back as these periods in this order."""
    all_indices = list(range(len(headers)))
    return (
        all(
            parse_period_header(header) == (header.strip(), "") and header[:1].isalnum() for header in headers
        )
        and len(find_numbered_series(headers)) in (0, len(headers))
        and _select_demand_headers(headers) == all_indices
        and argsort_periods(headers) == all_indices
    )


def find_demand_columns(table: Table, columns: list[int]) -> list[int]:
    """Return those of `columns` that contain demands, in chronological order.

    Raises:
        InputError: If there is none, or if another of `columns` cannot safely be ignored.
    """
    headers = [table.header[column] for column in columns]
    demand_indices = _select_demand_headers(headers)
    if not demand_indices:
        raise _explain_missing_demands(table, columns)
    demand_headers = [headers[index] for index in demand_indices]
    for index in sorted(set(range(len(columns))) - set(demand_indices)):
        _require_ignorable(headers[index], table.columns[columns[index]], demand_headers)
    return [columns[demand_indices[period]] for period in argsort_periods(demand_headers)]


def has_demand_header(headers: Sequence[str]) -> bool:
    """Return whether any of `headers` marks its column as demands."""
    return bool(_select_demand_headers(headers))


def _explain_missing_demands(table: Table, columns: list[int]) -> InputError:
    """Return the error for a table in which none of the candidate `columns` is marked as demands."""
    headers = [table.header[column] for column in columns]
    detail = f" (no demand header among {format_names(headers)})" if headers else ""
    remedy = 'add one with the header "gbps", or several as in "h00" or "period: busy"'
    if numeric_columns := list(filter(table.starts_with_numbers, columns)):
        unknown_columns = [
            column for column in numeric_columns if classify_header(table.header[column]) == "unknown"
        ]
        guess = table.format_conditional_remedy({"demand": (unknown_columns or numeric_columns)[0]})
        remedy = f"{guess}; for each of several periods, give --column HEADER=period:NAME"
    return InputError(f"no column holds demands{detail}; {remedy}")


def _select_demand_headers(headers: Sequence[str]) -> list[int]:
    """Return the indices of the headers that mark demands.

    In order of precedence these are: several periods; one demand column, with any declared periods; one
    period; a numbered series; one statistic.
    """
    kinds = list(map(classify_header, headers))
    words = [split_words(parse_period_header(header)[0]) for header in headers]
    series = set(find_numbered_series(headers))

    def find_indices(*selected_kinds: HeaderKind) -> list[int]:
        return [index for index, kind in enumerate(kinds) if kind in selected_kinds]

    periods = _select_period_headers(headers, kinds, words)
    declared = find_indices("declared")
    if len(periods) < 2 or periods == declared:
        demands = [index for index in find_indices("demand") if headers[index] not in series]
        periods = sorted(demands[:1] + declared) or periods
    if periods:
        return periods
    if kinds == ["unknown"] and "0" in _mask_numbers(headers[0]):  # a series of one, such as "germany50"
        return [0]
    # "north h00" and "south h00" are one series from joined files. Series that differ in their last word,
    # such as "in1" and "out1", measure different things.
    numbered = [index for index in find_indices("demand", "unknown") if headers[index] in series]
    if len({tuple(words[index][-1:]) for index in numbered}) == 1:
        return numbered
    statistics = find_indices("statistic")
    return statistics if len(statistics) == 1 and "total" not in words[statistics[0]] else []


def _select_period_headers(
    headers: Sequence[str], kinds: Sequence[HeaderKind], words: Sequence[list[str]]
) -> list[int]:
    """Return the indices of the declared periods and of the largest group of similarly named periods.

    `kinds` and `words` have an entry for each header. Grouping excludes p95 beside h00 and h01.
    """
    has_day_parts = any((_DAY_PART_WORDS | {"weekend"}).intersection(header_words) for header_words in words)
    indices_by_stem = defaultdict[frozenset[str], list[int]](list)
    for index, kind in enumerate(kinds):
        # "day" is a period only beside a part of the day, as in "day,night".
        if kind == "period" and (has_day_parts or fold_name(headers[index]) not in CALENDAR_HEADERS):
            stem = frozenset(words[index]) - _TIME_WORDS - {"am", "pm", "peak"}
            indices_by_stem[stem].append(index)
    declared = [index for index, kind in enumerate(kinds) if kind == "declared"]
    periods = max(indices_by_stem.values(), key=len, default=[]) + declared
    # Beside "off-peak" or a single part of the day, "peak" is a period and not a statistic.
    has_off_peak = any("off" in words[index] or "offpeak" in words[index] for index in periods)
    if has_off_peak or (has_day_parts and len(periods) == 1):
        periods += [
            index for index, kind in enumerate(kinds) if kind == "statistic" and words[index][:1] == ["peak"]
        ]
    return sorted(periods)


def _require_ignorable(header: str, cells: Sequence[str], demand_headers: list[str]) -> None:
    """Reject a column that is not read, if it may contain demands, counts, periods or a constraint."""
    kind = classify_header(header)
    if kind == "description":
        return
    is_statistic = kind == "statistic" or _PERCENTILE_HEADER.fullmatch(header)
    # Beside "morning" and "evening", "peak" could be another part of the day.
    may_be_period = fold_name(header) == "peak" and _DAY_PART_WORDS.intersection(
        map(fold_name, demand_headers)
    )
    if is_statistic and len(demand_headers) > 1 and not may_be_period:
        return
    values = {cell.strip().lower() for cell in set(cells)} - NULL_VALUES
    if not values:
        return
    if fold_name(header) in CALENDAR_HEADERS:
        if len(values) > 1:
            remedy = f"if so, give {format_column_option(header, 'period')}"
            raise explain_ambiguous_column(header, "may give each row's period", remedy)
        return

    remedies = []
    may_be_count = kind != "constraint" or _COUNT_WORDS.intersection(split_words(header))
    if may_be_count and all(map(str.isdecimal, values)):
        remedies.append(f"if it counts flows, give {format_column_option(header, 'count')}")
    if kind == "constraint":
        if not values <= FALSE_VALUES:
            remedies += _suggest_constraint(header, values)
            problem = "may be a constraint that cannot be enforced"
            raise explain_ambiguous_column(header, problem, "; ".join(remedies) or "empty it")
    elif all(looks_numeric(value) or _QUANTITY_CELL.fullmatch(value) for value in values):
        name = parse_period_header(header)[0].replace("=", " ")  # the option is split at its last "="
        option = format_column_option(header, f"period:{name}")
        remedies.append(f"if it holds the demands of a period, give {option}")
        problem = f"holds numbers, but the demands are in {format_names(demand_headers, 2)}"
        raise explain_ambiguous_column(header, problem, "; ".join(remedies))
    elif values <= TRUE_VALUES | FALSE_VALUES:
        remedy = "; ".join(_suggest_constraint(header, values))
        raise explain_ambiguous_column(header, "may be a constraint", remedy)


def _suggest_constraint(header: str, values: set[str]) -> list[str]:
    """Return the remedies that read a column with `values` as one of the supported flow constraints."""
    words = set(split_words(header))
    for field, (keywords, purpose) in _SERVICE_RULE_HINTS.items():
        if words.intersection(keywords.split()) and not values <= TRUE_VALUES | FALSE_VALUES:
            return [f"if it {purpose}, give {format_column_option(header, field)}"]
    if values <= TRUE_VALUES | FALSE_VALUES:
        return [
            f"if it asks for a backup, give {format_column_option(header, 'protected')}",
            f"if it asks for both directions, give {format_column_option(header, 'both_ways')}",
        ]
    if {"latency", "delay"} & words and all(map(starts_with_number, values)):
        return [f"if it bounds the latency, give {format_column_option(header, 'max_latency')}"]
    return []


def _fold_spaces(name: str) -> str:
    """Return `name` case-folded and without spaces."""
    return name.casefold().replace(" ", "")


def _mask_numbers(name: str) -> str:
    """Return `name` with each number replaced by 0, so that the members of a series compare equal."""
    return re.sub(r"\d+", "0", _fold_spaces(name))
