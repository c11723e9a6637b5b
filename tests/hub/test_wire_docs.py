import json
import re

import jsonschema
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from remit.protocol import ProtocolError, Quote, verify
from remit.protocol.signing import _encode
from tests.hub.wire_docs import FILES, FOLDER


def published(name):
    return json.loads((FOLDER / name).read_text())


@pytest.mark.parametrize("name", FILES)
def test_the_published_file_is_current(name):
    assert published(name) == FILES[name](), "run `python -m tests.hub.wire_docs`"


def test_the_vectors_fit_the_schemas_and_another_library_signs_them_alike():
    schemas, vectors = published("schemas.json"), published("vectors.json")
    seeds = {key["id"]: bytes.fromhex(key["seedHex"]) for key in vectors["keys"].values()}
    for vector in vectors["valid"]:
        jsonschema.validate(vector["payload"], schemas | {"$ref": f"#/$defs/{vector['header']['kind']}"})
        signed, _, signature = vector["token"].rpartition(".")
        key = Ed25519PrivateKey.from_private_bytes(seeds[vector["header"]["kid"]])
        assert _encode(key.sign(signed.encode())) == signature
    for vector in vectors["invalidQuotes"]:
        with pytest.raises(ProtocolError):
            verify(vector["token"], Quote)


def test_every_error_code_of_the_hub_and_the_sdk_is_in_the_manual():
    root = FOLDER.parents[1]
    source = "".join(
        path.read_text() for part in ("hub", "sdk") for path in (root / "src/remit" / part).glob("*.py")
    )
    manual = "".join(
        (root / "docs" / page).read_text() for page in ("protocol.md", "agents.md", "hub.md", "errors.md")
    )
    assert [code for code in set(re.findall(r'code="(\w+)"', source)) if f"`{code}`" not in manual] == []
