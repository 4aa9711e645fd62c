// As greeter_client, on the JavaScript gRPC stack: it calls xds:///greeter and prints each outcome.
"use strict";
const grpc = require("@grpc/grpc-js");
require("@grpc/grpc-js-xds").register();

const client = new grpc.Client("xds:///greeter", grpc.credentials.createInsecure());
// The request is empty, and the reply is one short string after its tag and length.
const encode = () => Buffer.alloc(0);
const decode = (bytes) => bytes.subarray(2).toString();

function call() {
  client.makeUnaryRequest("/example.Greeter/Greet", encode, decode, {}, {deadline: Date.now() + 10000}, (error, text) => {
    if (error) console.error(error.details);
    console.log(error ? `failed with code ${error.code}` : text);
    setTimeout(call, 2);
  });
}
call();
