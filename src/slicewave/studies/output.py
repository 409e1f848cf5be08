"""Writing a study's output files: CSV, Markdown, LaTeX and the report."""

from pathlib import Path

from slicewave.core.text_format import format_count
from slicewave.formats.tables.csv_files import write_csv
from slicewave.report.chart import Chart
from slicewave.report.page import Page, write_page
from slicewave.report.tables import MAX_TABLE_ROWS, Table
from slicewave.studies import tables
from slicewave.studies.figures import build_chart, list_figure_entries
from slicewave.studies.ranking import build_metric_glossary, build_ranking_table
from slicewave.studies.result import StudyResult

RESULTS_FILE = "results.csv"
MEANS_FILE = "means.csv"
HISTORY_FILE = "history.csv"
MARKDOWN_FILE = "tables.md"
LATEX_FILE = "tables.tex"
STUDY_FILES = (RESULTS_FILE, MEANS_FILE, HISTORY_FILE, MARKDOWN_FILE, LATEX_FILE)


def list_printed_tables(result: StudyResult) -> list[Table]:
    """Return the tables for the terminal, Markdown and LaTeX: the ranking first, and any claims last."""
    ranking = build_ranking_table(result)
    other_tables = tables.build_all_tables(result)
    return [ranking, *other_tables] if ranking else other_tables


def write_tables(result: StudyResult, directory: Path) -> None:
    """Write the `STUDY_FILES` that apply to the study's job into `directory`."""
    write_csv(directory / RESULTS_FILE, *tables.build_run_rows(result))
    write_csv(directory / MEANS_FILE, *tables.build_mean_rows(result))
    if result.job_metrics.has_history:
        write_csv(directory / HISTORY_FILE, *tables.build_history_rows(result))
    printed_tables = list_printed_tables(result)
    for file_name, format_table in ((MARKDOWN_FILE, Table.to_markdown), (LATEX_FILE, Table.to_latex)):
        (directory / file_name).write_text("\n".join(map(format_table, printed_tables)), encoding="utf-8")


def write_study_report(result: StudyResult, directory: Path) -> Path:
    """Write report.html and figures/ into `directory`, and return the page's path."""
    return write_page(build_study_page(result), directory)


def build_study_page(result: StudyResult) -> Page:
    """Return the report: the ranking, any failures and claims, the figures, and each scenario's tables."""
    parts: list[Table | Chart] = []
    ranking = build_ranking_table(result)
    if ranking:
        parts.append(ranking)
    glossary = build_metric_glossary(result)
    if glossary.rows:
        parts.append(glossary)
    if result.failures:
        parts.append(tables.build_failure_table(result))
    if result.study.claims:
        parts.append(tables.build_claim_table(result)._replace(folded_after=MAX_TABLE_ROWS))
    for figure in list_figure_entries(result):
        chart = build_chart(result, figure)
        if chart:
            parts.append(chart)
    parts += tables.build_scenario_tables(result)
    if result.notes:
        parts.append(Table("Notes on the inputs", (), [[note] for note in result.notes]))

    sizes = [
        format_count(len(result.scenarios), "scenario"),
        format_count(len(result.solvers), "solver"),
        format_count(len({run.seed for run in result.runs}), "seed"),
    ]
    subtitle = (
        f"{result.study.description} {', '.join(sizes)}: "
        f"{format_count(len(result.runs), 'run')} in {format_duration(result.cpu_seconds)} of CPU time. "
        "For each seed all solvers got the same inputs, and every result was verified."
    )
    warnings = [tables.QUICK_WARNING] if result.is_quick else []
    if result.failures:
        failed_runs = format_count(len(result.failures), "run")
        warnings.append(f"{failed_runs} failed. Solvers are compared on the seeds that they share.")
    return Page(result.title, subtitle.strip(), parts, warnings=warnings)


def format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:,.1f} min"
