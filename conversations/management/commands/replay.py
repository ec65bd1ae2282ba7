from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.forms import BaseForm
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text

from conversations.context import STRATEGIES
from conversations.filters import ConversationFilter
from conversations.lab import findings, runs, selection
from conversations.lab.advice import KEEP_PERCENT, advise
from conversations.lab.forms import AdviceForm, RunForm
from conversations.lab.report import Report
from conversations.models import LabCandidate, Policy
from conversations.templatetags.lab import share
from ctxkit.errors import Refused
from ctxkit.spreadsheet import csv_lines
from ctxkit.templatetags.kit import number, usd


class Command(BaseCommand):
    help = "Replays conversations under each candidate, and says which keeps the facts for the least money."

    def add_arguments(self, parser: ArgumentParser) -> None:
        chosen = parser.add_argument_group("conversations, by the list page's filters")
        for name, each in ConversationFilter.base_filters.items():
            chosen.add_argument("--search" if name == "q" else f"--{name}", dest=name, help=each.label)
        chosen.add_argument("--limit", default=runs.DEFAULT_LIMIT, help="At most this many, newest first")
        swept = parser.add_argument_group("candidates, besides full history and the default policy")
        swept.add_argument("--policy", action="append", default=[], help="A policy's name")
        swept.add_argument(
            "--strategy", action="append", choices=STRATEGIES, help="Default: all, or with --policy none"
        )
        swept.add_argument("--budget", action="append", default=[], help="Default: each strategy's own")
        swept.add_argument("--turns", action="append", default=[], help="Default: each strategy's own")
        swept.add_argument("--uncached", action="store_true", help="Also try each without cache markers")
        swept.add_argument(
            "--one-hour", action="store_true", help="Also try each with one-hour cache entries"
        )
        swept.add_argument(
            "--server-edit",
            action="append",
            choices=LabCandidate.ServerEdit.values,
            help="The API's own features. Default: both, or with --policy or --strategy none",
        )
        parser.add_argument("--keep", help=f"Percent of needed facts to keep. Default: {KEEP_PERCENT}")
        parser.add_argument("--csv", type=Path, help="Also write the results to this file")

    def handle(self, *args: Any, **options: Any) -> None:
        chosen, form, keep = ConversationFilter(options), _run_form(options), AdviceForm(options["keep"])
        for each in (chosen.form, form, keep):
            _check(each)
        policies = [*map(_policy, options["policy"]), *form.chosen()]
        limit = form.cleaned_data["limit"]
        run = runs.create(
            chosen.qs,
            policies,
            server_edits=form.chosen_server_edits(),
            limit=limit,
            selection=selection.describe(chosen),
        )
        progress = Console(stderr=True)
        for replay in track(
            list(runs.pending(run.pk)), "Replaying", console=progress, disable=not progress.is_terminal
        ):
            runs.complete(replay)
        report = Report.of(run)
        Console(file=self.stdout, width=160).print(_table(report), end="")  # type: ignore[arg-type]
        advice = advise(report, keep.keep_percent)
        savings = findings.savings(report, advice.row) if advice.row else []
        address = settings.BASE_URL + run.get_absolute_url()
        self.stdout.write("\n".join(["", advice.sentence, *savings, *findings.caveats(report), address]))
        if options["csv"]:
            _write(options["csv"], report)


def _run_form(options: dict[str, Any]) -> RunForm:
    is_narrowed = options["policy"] or options["strategy"]
    return RunForm(
        {
            "limit": options["limit"],
            "strategies": options["strategy"] or ([] if options["policy"] else list(STRATEGIES)),
            "budgets": " ".join(options["budget"]),
            "turns": " ".join(options["turns"]),
            "uncached": options["uncached"],
            "one_hour": options["one_hour"],
            "server_edits": options["server_edit"] or ([] if is_narrowed else LabCandidate.ServerEdit.values),
        }
    )


def _check(form: BaseForm) -> None:
    for name, errors in form.errors.items():
        raise Refused(f"{form[name].label}: {errors[0]}")


def _policy(name: str) -> Policy:
    try:
        return Policy.objects.get(name=name)
    except Policy.DoesNotExist:
        raise Refused(f"No policy is named “{name}”.") from None


def _table(report: Report) -> Table:
    headings = ["Facts kept", "Cost", "Overhead (est.)", "Prompt tokens", "Peak", "Overflows"]
    table = Table("Candidate", *(Column(each, justify="right") for each in headings), "", box=None)
    for row in report.rows:
        table.add_row(
            Text(row.candidate.name),
            share(row.facts_kept),
            *map(usd, [row.cost_nanos, row.overhead_nanos]),
            *map(number, [row.input_tokens, row.peak_tokens, row.overflows]),
            "best trade-off" if row.is_best_trade_off else "",
        )
    return table


def _write(path: Path, report: Report) -> None:
    try:
        path.write_text("".join(csv_lines(report.spreadsheet())), encoding="utf-8", newline="")
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None
