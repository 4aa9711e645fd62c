"""As greeter_client, on Python's gRPC: it calls xds:///greeter and prints each outcome."""

import sys
import time

import grpc

with grpc.insecure_channel("xds:///greeter") as channel:
    greet = channel.unary_unary("/example.Greeter/Greet")
    while True:
        try:
            # The request is empty, and the reply is one short string after its tag and length.
            print(greet(b"", timeout=10)[2:].decode(), flush=True)
        except grpc.RpcError as error:
            print(error.details(), file=sys.stderr, flush=True)
            print("failed with code", error.code().value[0], flush=True)
        time.sleep(0.002)
