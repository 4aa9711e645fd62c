"""As test/tools/caller.cc, on Python's gRPC."""

import sys
import time

import grpc


def report(outcome):
    try:
        # The reply is one short string after its tag and length.
        print(outcome()[2:].decode(), flush=True)
    except grpc.RpcError as error:
        print(error.details(), file=sys.stderr, flush=True)
        print("failed with code", error.code().value[0], flush=True)


target, mode, number = sys.argv[1], sys.argv[2], int(sys.argv[3])
with grpc.insecure_channel("xds:///" + target) as channel:
    greet = channel.unary_unary("/example.Greeter/Greet")
    while mode in ("steady", "slow"):
        report(lambda: greet(b"", timeout=number / 1000))
        time.sleep(0.05 if mode == "slow" else 0.002)
    calls = [greet.future(b"", timeout=60, wait_for_ready=mode == "patient") for _ in range(number)]
    for call in calls:
        report(call.result)
