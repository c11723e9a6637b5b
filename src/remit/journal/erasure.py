"""Erasing entries. What is left of one is only what keeps its action from running again."""

from remit.journal import records, rules
from remit.journal.records import Record
from remit.storage import Database, Tx

_BATCH = 200


def erase(tx: Tx, record: Record) -> Record | None:
    """Erase an entry, and return what is left of it."""
    if left := rules.erased(record):
        records.update(tx, left)
    else:
        records.delete(tx, record.id)
    return left


async def prune(db: Database, before: float) -> int:
    """Erase the entries that ended before that time, a few in each write. Returns how many there were."""
    count, after = 0, ""

    def next_page(tx: Tx) -> list[Record]:
        return records.page(tx, after, _BATCH)

    def erase_old(tx: Tx) -> int:
        due = [record for id in ids if (record := records.get(tx, id)) and rules.is_old(record, before)]
        return len([erase(tx, record) for record in due])

    while page := await db.read(next_page):
        after, ids = page[-1].id, [record.id for record in page if rules.is_old(record, before)]
        count += await db.write(erase_old, sync=bool(ids))
    return count
