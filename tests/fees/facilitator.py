"""The official x402 facilitator behind `/settle`: facilitator.py NODE_URL PRIVATE_KEY. Prints its port."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from x402 import x402FacilitatorSync
from x402.mechanisms.evm.exact import register_exact_evm_facilitator
from x402.mechanisms.evm.signers import FacilitatorWeb3Signer
from x402.schemas import PaymentPayload, PaymentRequirements

facilitator = x402FacilitatorSync()
register_exact_evm_facilitator(facilitator, FacilitatorWeb3Signer(sys.argv[2], sys.argv[1]), "eip155:31337")


class Settle(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/settle"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        payment = PaymentPayload.model_validate(body["paymentPayload"])
        result = facilitator.settle(payment, PaymentRequirements.model_validate(body["paymentRequirements"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(result.model_dump_json(by_alias=True).encode())


with HTTPServer(("127.0.0.1", 0), Settle) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
