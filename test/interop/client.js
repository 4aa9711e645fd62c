// As test/tools/caller.cc, on the JavaScript gRPC stack.
"use strict";
const grpc = require("@grpc/grpc-js");
require("@grpc/grpc-js-xds").register();

const [target, mode, number] = process.argv.slice(2);
const client = new grpc.Client(`xds:///${target}`, grpc.credentials.createInsecure());
// The request is empty, and the reply is one short string after its tag and length.
const encode = () => Buffer.alloc(0);
const decode = (bytes) => bytes.subarray(2).toString();

function call(deadlineMs) {
  const metadata = new grpc.Metadata({waitForReady: mode === "patient"});
  return new Promise((done) => {
    client.makeUnaryRequest("/example.Greeter/Greet", encode, decode, {}, metadata, {deadline: Date.now() + deadlineMs}, (error, text) => {
      if (error) console.error(error.details);
      console.log(error ? `failed with code ${error.code}` : text);
      done();
    });
  });
}

async function main() {
  while (mode === "steady" || mode === "slow") {
    await call(Number(number));
    await new Promise((done) => setTimeout(done, mode === "slow" ? 50 : 2));
  }
  await Promise.all(Array.from({length: Number(number)}, () => call(60000)));
  process.exit(0);
}
main();
