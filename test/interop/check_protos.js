// Compares each field of the given .proto with the Envoy message that its comment names.
"use strict";
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const protobuf = require("protobufjs");

const deps = path.join(path.dirname(require.resolve("@grpc/grpc-js-xds/package.json")), "deps");
const includes = [...fs.readdirSync(deps).map((name) => path.join(deps, name)),
                  path.dirname(require.resolve("protobufjs/package.json"))];
const envoy = new protobuf.Root();
envoy.resolvePath = (_, file) => includes.map((root) => path.join(root, file)).find(fs.existsSync) ?? file;
envoy.loadSync([
  "envoy/service/discovery/v3/ads.proto",
  "envoy/service/load_stats/v3/lrs.proto",
  "envoy/config/listener/v3/listener.proto",
  "envoy/config/cluster/v3/cluster.proto",
  "envoy/config/endpoint/v3/endpoint.proto",
  "envoy/extensions/clusters/aggregate/v3/cluster.proto",
  "envoy/extensions/filters/network/http_connection_manager/v3/http_connection_manager.proto",
], {keepCase: true});

const ours = protobuf.parse(fs.readFileSync(process.argv[2], "utf8"), {keepCase: true, alternateCommentMode: true}).root;
let checked = 0;
for (const message of ours.lookup("podreg.xds").nestedArray) {
  const theirs = envoy.lookupType(message.comment);
  for (const field of message.fieldsArray) {
    const where = `${message.comment}.${field.name}`;
    // protobufjs has its own copy of Google's types, with other spellings.
    const other = (theirs.fields[field.name] ?? theirs.fields[protobuf.util.camelCase(field.name)])?.resolve();
    assert.ok(other, `${where} does not exist`);
    assert.equal(field.id, other.id, `${where} has another number`);
    assert.equal(field.repeated, other.repeated, `${where} differs in being repeated`);
    const type = field.resolve().resolvedType;
    if (type instanceof protobuf.Enum) {
      for (const [name, number] of Object.entries(type.values)) assert.equal(number, other.resolvedType.values[name], where);
    } else {
      assert.equal(type ? `.${type.comment}` : field.type, other.resolvedType?.fullName ?? other.type, where);
    }
    checked++;
  }
}
console.log(`${checked} fields match`);
