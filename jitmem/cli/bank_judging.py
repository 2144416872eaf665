"""Judging a bank's waiting records from the command line: the estimate, the budget and the report."""

from collections import Counter
from collections.abc import Iterator

from jitmem.config import Config, build
from jitmem.errors import InputError
from jitmem.library.backlog import Backlog
from jitmem.library.redaction import Redactor
from jitmem.library.runtime import chosen_settings
from jitmem.memory.bank import Bank, Record
from jitmem.memory.judge import Judge
from jitmem.models.defaults import with_model_defaults
from jitmem.models.roles import RoleModels
from jitmem.models.spending import Allowance, Cost, dollars
from jitmem.models.tokens import estimate_tokens
from jitmem.prompts import Prompts, Recollection
from jitmem.support.aio import run_sync
from jitmem.support.terminal import log, progress
from jitmem.types import Profile, Role, Usage, Verdict

_AT_ONCE = 8
_IN_FULL, _MOST_NAMED = 3, 10


class Judging:
    """One command's judge, with its budget. On a dry run it only estimates."""

    def __init__(self, config: Config, *, dry_run: bool) -> None:
        values = chosen_settings(config, ("judge", "prompts", "budget_usd", "budget_tokens"))
        self._settings = build(Config, with_model_defaults(values, "eval")).judge
        if not self._settings.model:
            raise InputError("Set judge.model, for example to openai:gpt-5.4.")
        self._allowance, self._prompts = Allowance.of(config), Prompts(Profile(), config.prompts)
        self._allowance.check({"judge": self._settings})
        self._models = RoleModels({"judge": self._settings})
        self._judge = None if dry_run else Judge(self._models["judge"], self._prompts)
        self.expected = self._tokens = 0

    def expect(self, record: Record) -> None:
        """Count a record that is to be judged, for the progress bar or the estimate."""
        self.expected += 1
        if self._judge is None:
            memory = Recollection.of(record.trajectory)
            self._tokens += estimate_tokens(self._prompts.messages("judge.j2", memory=memory))

    def _describe(self, usage: Usage) -> str:
        cost = dollars(usage, self._settings)
        if usage.input_tokens is None or usage.output_tokens is None:
            return "an unknown number of tokens"
        price = "" if cost is None or not usage.calls else f" (${cost:,.4f})"
        return f"{usage.input_tokens:,} input and {usage.output_tokens:,} output tokens{price}"

    def run(self, bank: Bank | None, waiting: Iterator[Record], redactor: Redactor) -> int:
        """Returns how many got a verdict."""
        if self._judge is None or bank is None:
            most = Usage(self.expected, self._tokens, self.expected * self._settings.max_tokens)
            print(f"The judge would get {self.expected} calls, with up to about {self._describe(most)}.")
            return 0
        verdicts = Counter[str]()
        others: list[str] = []
        with progress("judge", self.expected) as bar:

            def note(record: Record, verdict: Verdict) -> None:
                verdicts.update(admitted=int(verdict.success), unparsed=int(not verdict.parsed))
                if not verdict.parsed and verdicts["unparsed"] <= _IN_FULL:
                    log.warning("The record %s got no verdict. %s", record.id, verdict.reason)
                elif not verdict.parsed:
                    others.append(record.id)
                bar.advance()

            backlog = Backlog(bank, self._judge, on_verdict=note, over_budget=self._over_budget)
            run_sync(self._work_through(backlog, map(redactor.record, waiting)))
        if others:
            named = ", ".join(others[:_MOST_NAMED]) + (" and others" if len(others) > _MOST_NAMED else "")
            log.warning("%d more got no verdict: %s.", len(others), named)
        self._report(backlog, verdicts)
        return backlog.judged

    def _over_budget(self, usage: dict[Role, Usage]) -> str | None:
        return self._allowance.used_up_by(Cost.of(usage, dict.fromkeys(usage, self._settings)))

    async def _work_through(self, backlog: Backlog, waiting: Iterator[Record]) -> None:
        # Under a budget one call is in flight, so that it is passed by one call at most.
        usual = 1 if self._allowance or self._settings.provider == "hf" else _AT_ONCE
        try:
            await backlog.work_through(waiting, self._settings.concurrency or usual)
        finally:
            await self._models.aclose()

    def _report(self, backlog: Backlog, verdicts: Counter[str]) -> None:
        usage = backlog.usage.get("judge", Usage())
        print(f"Judged {backlog.judged}: {verdicts['admitted']} successes. It took {self._describe(usage)}.")
        if usage.refused:
            log.warning(
                "The judge refused %d, which are still waiting. Try another judge.model.", usage.refused
            )
        if unreadable := verdicts["unparsed"] - usage.refused:
            log.warning(
                "%d got no readable verdict, and are still waiting. Try another judge.model, or one with "
                "a longer context.",
                unreadable,
            )
        if backlog.stopped:
            log.error(
                "%s\nThe verdicts so far are saved. Run the same command again to resume.", backlog.stopped
            )
