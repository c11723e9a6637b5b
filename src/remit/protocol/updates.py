"""What a winner says while it works."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StrictInt, StrictStr

from remit.protocol.wire import WireModel

MAX_UPDATE_CHARS = 2000
MAX_UPDATES_PER_S = 20
"""For one job. A hub and a client drop what comes faster."""

UpdateKind = Literal["progress", "partial"]


class Update(WireModel):
    """A line of `progress`, or the next `partial` piece of the text. It answers the acceptance.

    Updates are not stored, and any may be lost. `number` rises, so that none can be played again.
    """

    signed_as: ClassVar[str] = "update"

    number: Annotated[StrictInt, Field(ge=0, lt=2**53)]
    type: UpdateKind
    text: Annotated[StrictStr, Field(max_length=MAX_UPDATE_CHARS)]
