"""What the model adapters share: their SDKs are built alike, and fail alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from remit.chat.models import ModelError
from remit.protocol.formats import printable

CUT_OFF = "{"
"""Stands for the arguments of a call that a token limit cut short. They do not parse, so it is not run."""


@contextmanager
def model_errors(sdk: ModuleType, api_key: str | None) -> Iterator[None]:
    """Turn an SDK's errors, once it has used up its retries, into ones that show no key and no URL."""
    try:
        yield
    except sdk.APITimeoutError:
        raise ModelError("the model's server did not answer in time", code="model_timeout") from None
    except sdk.APIConnectionError:
        raise ModelError("the model's server cannot be reached, or dropped the connection") from None
    except sdk.APIError as error:
        said = printable(error.message.replace(api_key, "***") if api_key else error.message, 300)
        code = "model_rate_limited" if isinstance(error, sdk.RateLimitError) else None
        raise ModelError(f"the model's server refused: {said}", code=code) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # The SDKs do not check replies.
        raise ModelError(f"the model's server sent a malformed reply ({type(error).__name__})") from error


def broke_off() -> ModelError:
    return ModelError("the model's reply broke off before its end")
