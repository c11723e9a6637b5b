"""An agent's fee. A desk pays one after the work that earned it, and nobody can ask for one."""

from remit.protocol import Intent
from remit.protocol.formats import printable
from remit.wallet.kinds.authorized import AuthorizedKind
from remit.wallet.kinds.base import Show

FEE = "fee"


class FeeKind(AuthorizedKind):
    name = verb = FEE

    def summary(self, intent: Intent, show: Show) -> str:
        terms = intent.data
        return f"Pay a fee of {show(int(terms['amount']), terms['token'])} to {printable(terms['to'], 100)}"
