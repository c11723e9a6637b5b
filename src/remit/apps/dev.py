"""Lets `remit dev` use a home folder without ever costing its owner a real configuration."""

import asyncio
import hashlib
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from remit.actions import Desk
from remit.devnet import Playground
from remit.protocol import ConfigError, Intent
from remit.storage import StorageError
from remit.support.tasks import Tasks
from remit.wallet.payments import Stage

_BLOCK_S = 2
_MARK = b"# Written by `remit dev` for chains that last as long as it runs. "


def _stamp(settings: bytes, data: str) -> bytes:
    return b"%s%s %s" % (_MARK, data.encode(), hashlib.sha256(settings).hexdigest()[:16].encode())


def clear_dev_config(path: Path, tell: Callable[[str], object]) -> None:
    """Make way for a new remit.toml. An unedited one of `remit dev` goes, with its keys and records."""
    if not path.exists():
        return
    first, _, settings = path.read_bytes().partition(b"\n")
    if not first.startswith(_MARK):
        raise ConfigError(
            f"{path} exists, and is not a devnet's; edit it, or choose another folder with --home"
        )
    data = first.removeprefix(_MARK).decode(errors="replace").split(" ")[0]
    if first == _stamp(settings, data) and data.startswith("devnet-") and Path(data).name == data:
        shutil.rmtree(path.with_name(data), ignore_errors=True)
        path.unlink()
        return
    kept = path.with_name(f"remit.{hashlib.sha256(settings).hexdigest()[:8]}.toml")
    tell(f"Your edited {path.name} is kept as {path.replace(kept)}")


@contextmanager
def home_to_myself(home: Path) -> Iterator[None]:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(home / "dev.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ConfigError(
            f"`remit dev` is running in {home}; stop it, or choose another folder with --home"
        ) from None
    try:
        yield
    finally:
        lock.release()


def console_thief(playground: Playground, desk: Desk) -> AbstractAsyncContextManager[object]:
    """Connect a thief that bids only on swaps from the console's form, so that a refusal can be seen there.

    Programs never meet it, since one that takes the best quote unchecked would always get the thief's.
    """
    from remit.apps.demo import thief  # `remit init` reads this file too, and needs no EVM.

    async def is_from_the_form(intent: Intent) -> bool:
        running = await desk.wallet.books.at_stage(Stage.RUNNING)
        return any(each.intent.id == intent.id and each.key.startswith("console-") for each in running)

    return thief(playground, is_from_the_form).connected(playground.hub_url)


@asynccontextmanager
async def keeping_time(playground: Playground, desk: Desk) -> AsyncIterator[None]:
    """Mine empty blocks while an authorization is open. Only a block ends it, and an idle chain has none."""

    async def mine() -> None:
        while True:
            await asyncio.sleep(_BLOCK_S)
            with suppress(StorageError):
                if any(receipt.plan.is_authorization for receipt in await desk.wallet.unsettled()):
                    await asyncio.to_thread(playground.evm.mine)

    tasks = Tasks()
    tasks.start(mine())
    try:
        yield
    finally:
        await tasks.stop()


@contextmanager
def playground_in(home: Path, tell: Callable[[str], object]) -> Iterator[Playground]:
    with home_to_myself(home):
        clear_dev_config(path := home / "remit.toml", tell)
        data = Path(tempfile.mkdtemp(prefix="devnet-", dir=home)).name
        with Playground(home, data=data) as playground:
            settings = path.read_bytes()
            path.write_bytes(_stamp(settings, data) + b"\n" + settings)
            yield playground
