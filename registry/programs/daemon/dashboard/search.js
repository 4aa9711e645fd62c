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

  // The versions that have a matching node, each with those nodes alone. A word may be in the node,
  // or in what its version says of itself.
  versionsOf(service) {
    if (!this.active) return service.versions;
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
        return {...version, nodes: version.nodes.filter(matches)};
      })
      .filter((version) => version.nodes.length > 0);
  }

  // An entry that cannot be read is known only by its key, so that spelling counts too.
  matchesClaim(claim) {
    const text = [claim.service, podOf(claim), claim.dialect, claim.reason].join("\n");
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
    const touched = (item) => this.touches(textOf(item));
    return [...items.filter(touched), ...items.filter((item) => !touched(item))];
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
