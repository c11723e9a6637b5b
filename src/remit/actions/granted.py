"""A desk as the holder of a grant has it: its own requests only, under keys of its own, and no decisions."""

from collections.abc import AsyncIterator
from typing import Any, Unpack
from uuid import NAMESPACE_URL, uuid5

from remit.actions import redacting
from remit.actions.arguments import arguments_for
from remit.actions.balances import holdings
from remit.actions.desk import Desk, Filters, RunOptions
from remit.actions.errand import Decider
from remit.actions.held import Holdings
from remit.actions.quota import ROWS_PER_PLAN, Quota
from remit.actions.requests import REQUESTS, SWAP, Values
from remit.actions.runs import OnUpdate, Run
from remit.protocol import ConfigError, Intent
from remit.protocol.formats import printable
from remit.wallet import permission
from remit.wallet.bundles.state import BATCH, PLAN
from remit.wallet.grants import key_within
from remit.wallet.kinds import kind_of
from remit.wallet.kinds.batch import MAX_ROWS
from remit.wallet.notices.pages import NoticePage
from remit.wallet.payments import Bid, Stage
from remit.wallet.terms import is_tighter


class GrantDesk:
    def __init__(self, desk: Desk, grant: str, quota: Quota | None = None) -> None:
        self.grant = grant
        self.wallet = desk.wallet
        self._desk = desk
        self._quota = quota or Quota()

    async def run(self, intent: Intent, *, memo: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """The intent gets an id of the grant's own, so that it cannot name another's payment."""
        own = intent.model_copy(update={"id": str(uuid5(NAMESPACE_URL, key_within(self.grant, intent.id)))})
        options["key"] = intent.id if options.get("key") is None else options["key"]
        await self._count_preview(intent, options)
        return await self._paced(await self._desk.run(own, memo=memo, **self._as_granted(options)))

    async def request(self, name: str, values: Values, **options: Unpack[RunOptions]) -> Run:
        values = arguments_for(name).read(values).model_dump()
        return await self.run(REQUESTS[name].intent(self.wallet, values), memo=values.get("memo"), **options)

    async def resume(
        self,
        key: str,
        *,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
        ask_again: bool = False,
    ) -> Run:
        """A batch is only looked at, since the service carries it on."""
        if (own := await self._own(key)).kind == BATCH:
            return await self.get(key) or self._shown(own)
        run = await self._desk.resume(
            own.key, wait_s=wait_s, on_update=self._showing(on_update), ask_again=ask_again
        )
        return self._shown(run)

    async def retry(
        self,
        key: str,
        *,
        by: str = "",
        by_owner: bool = False,
        confirm: Decider = None,
        min_out: str | None = None,
        wait_s: float | None = None,
        on_update: OnUpdate | None = None,
    ) -> Run:
        """It takes a Desk's arguments, and whatever they say, it is the grant that retries."""
        options: dict[str, Any] = {
            "confirm": _without_approval(confirm),
            "min_out": min_out,
            "wait_s": wait_s,
            "on_update": self._showing(on_update),
        }
        if (own := await self._own(key)).progress:
            self._quota.preview(self.grant, own.progress.total if own.kind == BATCH else ROWS_PER_PLAN)
        return await self._paced(await self._desk.retry(own.key, by=self.name, by_owner=False, **options))

    async def cancel(self, key: str, *, by: str = "") -> Run:
        own = await self._own(key)
        return await self._paced(await self._desk.cancel(own.key, by=self.name, by_owner=False))

    async def speed_up(self, key: str) -> Run:
        return self._shown(await self._desk.speed_up((await self._own(key)).key, by_owner=False))

    async def get(self, key: str, *, brief: bool = False) -> Run | None:
        run = await self._desk.get(key_within(self.grant, key), brief=brief)
        return await self._paced(run) if run and run.grant == self.grant else None

    async def pending(self) -> list[Run]:
        return await self._all_paced(await self._desk.pending(grant=self.grant))

    async def history(self, *, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]) -> list[Run]:
        if not self._narrow(filters):
            return []
        return await self._all_paced(await self._desk.history(limit=limit, offset=offset, **filters))

    async def export(self, **filters: Unpack[Filters]) -> AsyncIterator[Run]:
        if self._narrow(filters):
            async for run in self._desk.export(**filters):
                yield await self._paced(run)

    async def notice_page(self, after: int | None) -> NoticePage:
        page = await self.wallet.outbox.page(after, self.grant)
        return page.changed(notices=tuple(each.changed(key=each.own_key) for each in page.notices))

    async def holdings(self) -> list[Holdings]:
        """The wallet's balances, which any node would tell, with the grant's budgets."""
        return [*map(redacting.holdings_for, await holdings(self.wallet, grant=self.grant))]

    async def quotes(self, values: Values) -> list[Bid]:
        await self.wallet.books.read(lambda tx: permission.require_kind(tx, self.grant, SWAP.name))
        return await self._desk.quotes(values)

    @property
    def name(self) -> str:
        """Who the record says has asked."""
        return f"grant {self.grant}"

    def _narrow(self, filters: Filters) -> bool:
        """Keep a search to this grant. False if it asks for another, so that nothing can match."""
        asked, filters["grant"] = filters.get("grant"), self.grant
        return not asked or asked == self.grant

    def _as_granted(self, options: RunOptions) -> RunOptions:
        return options | {
            "grant": self.grant,
            "requester": self.name,
            "confirm": _without_approval(options.get("confirm")),
            "on_update": self._showing(options.get("on_update")),
        }

    async def _own(self, key: str) -> Run:
        """In brief, and as the owner sees it."""
        run = await self._desk.get(key_within(self.grant, key), brief=True)
        if run is None or run.grant != self.grant:
            raise ConfigError(f"nothing has the key {printable(key, 200)}", code="not_found")
        await self._quota.pace(self.grant, [run])
        return run

    async def _count_preview(self, intent: Intent, options: RunOptions) -> None:
        """Repeating a plan that is not previewed again costs nothing. A batch's rows are read each time."""
        name = (kind := kind_of(intent)) and kind.name
        if name == BATCH and isinstance(rows := intent.data.get("rows"), list):
            self._quota.preview(self.grant, min(len(rows), MAX_ROWS))
        elif name == PLAN:
            known = await self.wallet.books.find(key_within(self.grant, options["key"] or ""))
            is_reopened = known and known.stage is Stage.FAILED and options.get("reopen", True)
            if known is None or is_reopened or is_tighter(intent, known.intent):
                self._quota.preview(self.grant, ROWS_PER_PLAN)

    async def _paced(self, run: Run) -> Run:
        return (await self._all_paced([run]))[0]

    async def _all_paced(self, runs: list[Run]) -> list[Run]:
        await self._quota.pace(self.grant, runs)
        return [*map(self._shown, runs)]

    def _showing(self, on_update: OnUpdate | None) -> OnUpdate | None:
        return None if on_update is None else lambda run: on_update(self._shown(run))

    def _shown(self, run: Run) -> Run:
        return redacting.run_for(self.grant, run)


def _without_approval(confirm: Decider) -> Decider:
    """A grant may ask that the owner be asked, and can bring no approval."""
    return confirm if confirm == "later" else None
