// What the user searches for. Every word must be somewhere in a thing, in either case.
class Search {
  constructor(query) {
    this.words = query.split(/\s+/).filter(Boolean);
    this.active = this.words.length > 0;
    this.patterns = this.words.map(
      (word) => new RegExp(word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"), "iu"),
    );
    this.any = new RegExp(this.patterns.map((pattern) => pattern.source).join("|"), "giu");
  }

  touches(text) {
    return this.patterns.some((pattern) => pattern.test(text));
  }

  // Whether a word is just one of these addresses, or its host.
  namesAny(addresses) {
    return addresses.some((address) => {
      const host = address.replace(/:\d+$/, "");
      return [address, host, host.replace(/^\[|\]$/g, "")].some((text) => this.words.includes(text));
    });
  }

  // The services that have a matching node, with only those nodes. What the search names exactly
  // comes first.
  servicesAmong(services) {
    if (!this.active) return services;
    const isNamed = (version) => this.namesAny([version.nodes[0].address]);
    return firstThose(
      services
        .map((service) => ({...service, versions: firstThose(this.#versionsOf(service), isNamed)}))
        .filter((service) => service.versions.length > 0),
      (service) => isNamed(service.versions[0]),
    );
  }

  claimsAmong(claims) {
    return firstThose(
      claims.filter((claim) => this.#matchesClaim(claim)),
      (claim) => this.namesAny(claim.addresses),
    );
  }

  // A word may be in the node, or in what its version says of itself.
  #versionsOf(service) {
    return service.versions
      .map((version) => {
        const about = [
          service.name,
          version.version,
          ...pairTexts(version.metadata),
          ...version.endpoints.map(endpointText),
        ].join("\n");
        const missing = this.patterns.filter((pattern) => !pattern.test(about));
        const matches = (node) => missing.every((pattern) => pattern.test(nodeText(node)));
        const isNamed = (node) => this.namesAny([node.address]);
        return {...version, nodes: firstThose(version.nodes.filter(matches), isNamed)};
      })
      .filter((version) => version.nodes.length > 0);
  }

  // An entry that cannot be read is known only by its key, so that spelling counts too.
  #matchesClaim(claim) {
    const {service, dialect, reason, addresses} = claim;
    const text = [service, podOf(claim), dialect, reason, ...addresses].join("\n");
    return this.words.every(
      (word, index) =>
        this.patterns[index].test(text) || claim.service.toLowerCase().includes(keyName(word)),
    );
  }

  matchesChange({action, name, version, nodes}) {
    const text = [
      action,
      name,
      version,
      ...nodes.map((node) => `${node.address} ${podOf(node)}`),
    ].join("\n");
    return this.patterns.every((pattern) => pattern.test(text));
  }

  // For a list that may be cut short: the items that hold a word come first.
  matchesFirst(items, textOf) {
    return firstThose(items, (item) => this.touches(textOf(item)));
  }

  // The start and end of each word in `text`.
  rangesIn(text) {
    if (!this.active) return [];
    return [...text.matchAll(this.any)].map((match) => [
      match.index,
      match.index + match[0].length,
    ]);
  }
}

function firstThose(items, test) {
  const {true: first = [], false: others = []} = Object.groupBy(items, test);
  return [...first, ...others];
}

// As a Kubernetes key spells it, in lower case: "_" for each byte that it cannot hold.
function keyName(name) {
  return name
    .replace(/[^A-Za-z0-9.-]/gu, (character) => "_".repeat(new Blob([character]).size))
    .toLowerCase();
}

const podOf = (thing) => `${thing.namespace}/${thing.pod}`;
const pairTexts = (metadata) => Object.entries(metadata).map((pair) => pair.join("="));

function nodeText(node) {
  return [node.address, podOf(node), node.id, node.zone, ...pairTexts(node.metadata)].join("\n");
}

function endpointText({name, request, response, metadata}) {
  return [name, typeText(request), typeText(response), ...pairTexts(metadata)].join("\n");
}

// As in "request Order {id string, items []Item}".
function typeText(value) {
  if (!value) return "";
  const fields = value.values.length > 0 ? `{${value.values.map(typeText).join(", ")}}` : "";
  return [...new Set([value.name, value.type, fields])].filter(Boolean).join(" ");
}
