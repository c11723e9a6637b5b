"""Where notices go: a webhook that is signed as Standard Webhooks specifies, or any service of Apprise's."""

import asyncio
import base64
import hmac
import json
import logging
import time
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from remit.chains.config import Settings
from remit.protocol import RemitError
from remit.protocol.formats import is_http_url
from remit.support.tasks import start_thread
from remit.wallet.notices import wording
from remit.wallet.notices.notice import Notice, Topic

if TYPE_CHECKING:
    from apprise import Apprise

SEND_TIMEOUT_S = 15
_MAX_RETRY_AFTER_S = 3600
_SECRET_PREFIX = "whsec_"
_FOR_PEOPLE: tuple[Topic, ...] = ("payment.waiting", "payment.unsent", "payment.failed", "budget.low")

_Secret = Annotated[str | None, StringConstraints(strip_whitespace=True, min_length=1), Field(repr=False)]
_in_apprise = ContextVar("in_apprise", default=False)


class NotDelivered(RemitError):
    """A channel did not take a notice. The message never quotes its URL or its answer."""

    code = "not_delivered"
    retry_after_s = 0.0


class Channel(Settings):
    """A `[notify.NAME]` table."""

    webhook: _Secret = None
    secret: _Secret = None
    """What a webhook is signed with: `whsec_`, and 24 to 64 random bytes in base64."""
    apprise: _Secret = None
    events: tuple[Topic, ...] | None = None
    """By default a webhook gets every type, and a person those that need attention."""
    per_hour: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The most notices of one type about one grant, or about the owner's own payments."""

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is None or is_http_url(url):
            return url
        raise ValueError("should be an https:// or http:// URL")

    @field_validator("secret")
    @classmethod
    def _is_strong(cls, secret: str | None) -> str | None:
        with suppress(ValueError):
            if secret is None or (secret.startswith(_SECRET_PREFIX) and 24 <= len(_key(secret)) <= 64):
                return secret
        raise ValueError(
            "should be whsec_ and then 24 to 64 bytes in base64, as from `openssl rand -base64 32`"
        )

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.webhook is None) == (self.apprise is None):
            raise ValueError("takes either `webhook` or `apprise`")
        if (self.webhook is None) != (self.secret is None):
            raise ValueError("takes a `secret` with a `webhook`, and only then")
        return self

    @property
    def most_per_hour(self) -> int:
        return self.per_hour or (1000 if self.webhook else 20)

    def wants(self, notice: Notice) -> bool:
        if self.events is None:
            return self.webhook is not None or notice.type in _FOR_PEOPLE
        return notice.type in self.events

    async def load(self) -> None:
        """Import what sending needs, and raise NotDelivered for what is wrong before anything is sent."""
        if self.apprise:
            await asyncio.wrap_future(start_thread(_open_apprise, self.apprise))

    async def send(self, notice: Notice) -> None:
        """Try once, or raise NotDelivered."""
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                if self.webhook and self.secret:
                    await _post(self.webhook, _key(self.secret), notice)
                else:
                    await asyncio.wrap_future(start_thread(_notify, self.apprise, notice))
        except NotDelivered:
            raise
        except TimeoutError:
            raise NotDelivered(f"no answer came within {SEND_TIMEOUT_S} s") from None
        except Exception as error:  # Libraries quote the URL in their messages, and it is a secret.
            raise NotDelivered(f"it could not be reached ({type(error).__name__})") from None


def _key(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(_SECRET_PREFIX), validate=True)


async def _post(url: str, key: bytes, notice: Notice) -> None:
    import aiohttp

    from remit.chains.rpc_replies import retry_after_s

    happened, now = datetime.fromtimestamp(notice.at, UTC).isoformat(), int(time.time())
    payload = json.dumps({"type": notice.type, "timestamp": happened, "data": notice.to_dict()})
    signature = hmac.digest(key, f"{notice.id}.{now}.{payload}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": notice.id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    async with (
        aiohttp.ClientSession(auto_decompress=False) as session,
        session.post(url, data=payload.encode(), headers=headers, allow_redirects=False) as response,
    ):  # The answer's body is never read, so its size does not matter.
        if not 200 <= response.status < 300:
            refusal = NotDelivered(f"it answered with HTTP status {response.status}")
            wait_s = retry_after_s(response.headers.get("retry-after"), time.time())
            refusal.retry_after_s = min(wait_s, _MAX_RETRY_AFTER_S)
            raise refusal


def _notify(url: str, notice: Notice) -> None:
    service = _open_apprise(url)
    kind = {"payment.confirmed": "success", "payment.failed": "failure"}.get(notice.type, "info")
    _in_apprise.set(True)  # This thread has a context of its own.
    if not service.notify(wording.body(notice), wording.title(notice), kind, body_format="text"):
        raise NotDelivered("the service did not take it; `apprise -vv -b test URL` shows why")


def _open_apprise(url: str) -> "Apprise":
    try:
        from apprise import Apprise, AppriseAsset
    except ImportError:
        raise NotDelivered("`apprise` needs Remit's `notify` extra") from None

    logging.getLogger("apprise").addFilter(_is_not_ours)
    # With a timeout of its own, Apprise would send from a pool whose threads keep a command from exiting.
    asset = AppriseAsset(
        app_id="Remit",
        app_desc="Remit",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        service_timeout=0,
        http_redirects=False,
        interpret_emojis=False,
    )
    service, token = Apprise(asset=asset), _in_apprise.set(True)
    try:
        if not service.add(url) or len(service) != 1:
            raise NotDelivered(
                "`apprise` should be one URL in a form that Apprise knows, such as ntfys://HOST/TOPIC"
            )
    finally:
        _in_apprise.reset(token)
    return service


def _is_not_ours(_: logging.LogRecord) -> bool:
    """Drop what Apprise logs about Remit's channels, since it quotes their URLs."""
    return not _in_apprise.get()
