// What podregd says. The page merges no nodes and works out no shares: it reads the answers again
// when they change, so it cannot differ from `podreg list`, `route` and `explain`.

const POLL_MS = 2000;
const SHORTEST_PAUSE_MS = 300;
const TIMEOUT_MS = 15000;
const FEED_LENGTH = 500;

// Puts 1.2 before 1.10.
const collator = new Intl.Collator("en", {numeric: true});
const naturally = (a, b) => collator.compare(a, b) || (a < b ? -1 : Number(a > b));

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// A route's latest answer, which is sent only if it has changed.
class Answer {
  value = null;
  #etag = null;

  // Says whether it changed. Throws podregd's error, or the browser's.
  async read(url) {
    const response = await fetch(url, {
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MS),
      headers: this.#etag ? {"If-None-Match": this.#etag} : {},
    });
    if (response.status === 304) return false;
    const value = await response.json();
    if (!response.ok) throw new Error(value.error);
    this.value = value;
    this.#etag = response.headers.get("ETag");
    return true;
  }
}

// The nodes that take calls though they are not live, as versions.
function versionsNotLive(routes) {
  return routes.flatMap(({service, nodes}) =>
    nodes
      .filter((node) => !node.live)
      .map((node) => ({
        name: service,
        version: node.version,
        metadata: {},
        endpoints: [],
        nodes: [{...node, metadata: {}}],
      })),
  );
}

// Gives each service its versions, and each version and node its part of the calls. A name has a
// route for each of its namespaces.
function joinRoutes(versions, routes) {
  const routesOf = Map.groupBy(routes, (route) => route.service);
  const keyOf = (version, node) => JSON.stringify([version, node.namespace, node.id]);
  return [...Map.groupBy([...versions, ...versionsNotLive(routes)], (version) => version.name)]
    .map(([name, pieces]) => {
      const routes = routesOf.get(name) ?? [];
      const where = (route) => (routes.length > 1 ? route.namespace : "");
      const versionParts = Map.groupBy(
        routes.flatMap((route) =>
          route.versions.map((part) => ({...part, namespace: route.namespace, where: where(route)})),
        ),
        (part) => part.version,
      );
      const nodeParts = new Map(
        routes.flatMap((route) => route.nodes.map((part) => [keyOf(part.version, part), part])),
      );
      const join = ([version, alike]) => {
        const nodes = alike
          .flatMap((piece) => piece.nodes)
          .map((node) => {
            const part = nodeParts.get(keyOf(version, node));
            return {...node, part, zone: part?.zone ?? ""};
          });
        nodes.sort((a, b) => naturally(podOf(a), podOf(b)) || naturally(a.id, b.id));
        return {...alike[0], nodes, size: nodes.length, parts: versionParts.get(version) ?? []};
      };
      return {
        name,
        size: countNodes(pieces),
        problems: [...new Set(routes.flatMap((route) => route.problems))],
        policies: routes
          .map((route) => ({where: where(route), values: route.policy.values}))
          .filter(({values}) => Object.keys(values).length > 0),
        versions: [...Map.groupBy(pieces, (piece) => piece.version)]
          .map(join)
          .sort((a, b) => naturally(a.version, b.version)),
      };
    })
    .sort((a, b) => naturally(a.name, b.name));
}

class Model {
  // Of `namespace`, or of all if that is empty. Both lists are null until they have been read.
  services = null;
  claims = null;
  namespace = "";
  // As groupCalls gives them, and the replicas of podregd whose calls they lack.
  calls = new Map();
  missing = [];
  // All that have been seen.
  namespaces = new Set();
  // The newest first. A change has an `action`; a gap has a `cause`, and `until` once it is over.
  feed = [];
  health = {state: "synced"};
  // By what was being read.
  errors = new Map();

  #onChange;
  #stream = new ChangeStream({
    onOpen: () => this.#regainStream(),
    onLoss: () => this.#loseStream(),
    onChange: (json) => this.#takeChange(JSON.parse(json)),
  });
  #streamLost = false;
  // From when the tab is hidden until it has a stream again.
  #isAway = false;
  #lastHeard = new Date();
  #gap = null;
  #feedCount = 0;
  #wakers = new Map();
  #answers = {
    versions: new Answer(),
    routes: new Answer(),
    claims: new Answer(),
    calls: new Answer(),
    health: new Answer(),
  };

  constructor(onChange) {
    this.#onChange = onChange;
  }

  start() {
    document.addEventListener("visibilitychange", () => this.#followVisibility());
    this.#followVisibility();
    this.#keepReading("the services", () => this.#readServices());
    this.#keepReading("the pods that are not live", () => this.#readClaims());
    this.#keepReading("the counts of calls", () => this.#readCalls(), POLL_MS);
    this.#followHealth();
  }

  chooseNamespace(namespace) {
    this.namespace = namespace;
    if (namespace) this.namespaces.add(namespace);
    this.services = null;
    this.#wake();
  }

  inNamespace(thing) {
    return this.namespace === "" || thing.namespace === this.namespace;
  }

  get claimsInNamespace() {
    return (this.claims ?? []).filter((claim) => this.inNamespace(claim));
  }

  // Why changes are not arriving, or "".
  get interruption() {
    if (this.health.state === "unreachable") return "podregd cannot be reached";
    if (this.health.state === "stale") return "podregd is not following the API server";
    return this.#streamLost ? "podregd is not sending changes" : "";
  }

  async #readServices() {
    const {namespace} = this;
    const {versions, routes} = this.#answers;
    const query = namespace && `?${new URLSearchParams({namespace})}`;
    const reads = await Promise.allSettled([
      versions.read(`v1/services${query}`),
      routes.read(`v1/routes${query}`),
    ]);
    const failed = reads.find((read) => read.status === "rejected");
    if (failed) throw failed.reason;
    const changed =
      reads.some((read) => read.value) || !this.services || this.errors.has("the services");
    if (!changed || namespace !== this.namespace) return false;
    this.services = joinRoutes(versions.value, routes.value);
    for (const version of versions.value) this.#noteNamespaces(version.nodes);
    return true;
  }

  async #readClaims() {
    if (!(await this.#answers.claims.read("v1/not-live"))) return false;
    this.claims = this.#answers.claims.value.sort(
      (a, b) => naturally(a.service, b.service) || naturally(podOf(a), podOf(b)),
    );
    this.#noteNamespaces(this.claims);
    return true;
  }

  async #readCalls() {
    await this.#answers.calls.read("v1/calls");
    this.calls = groupCalls(this.#answers.calls.value.calls);
    this.missing = this.#answers.calls.value.missing;
    return true;
  }

  #noteNamespaces(things) {
    for (const {namespace} of things) this.namespaces.add(namespace);
  }

  // Calls `read`, which says whether anything changed, after each change and every POLL_MS.
  async #keepReading(what, read, shortestPause = SHORTEST_PAUSE_MS) {
    for (let lastTime = 0; ; ) {
      const woken = new Promise((resolve) => this.#wakers.set(what, resolve));
      const start = performance.now();
      try {
        const changed = !document.hidden && (await read());
        if (this.errors.delete(what) || changed) this.#onChange();
      } catch (error) {
        this.errors.set(what, error.message);
        this.#onChange();
      }
      // A view that is slow each time is large, and must not keep podregd busy. One slow answer is
      // chance.
      const time = performance.now() - start;
      await sleep(Math.min(Math.max(shortestPause, 4 * Math.min(time, lastTime)), POLL_MS));
      lastTime = time;
      await Promise.race([woken, sleep(POLL_MS - shortestPause)]);
    }
  }

  #wake() {
    for (const wake of this.#wakers.values()) wake();
  }

  async #followHealth() {
    while (true) {
      if (!document.hidden) await this.#readHealth();
      await sleep(POLL_MS);
      if (!document.hidden) this.#stream.keepOpen();
    }
  }

  async #readHealth() {
    const before = JSON.stringify(this.health);
    try {
      await this.#answers.health.read("v1/health");
      this.health = this.#answers.health.value;
      this.#lastHeard = new Date();
    } catch {
      this.health = {state: "unreachable"};
      // A stream whose other end has vanished reports no error.
      this.#stream.close();
      this.#loseStream();
    }
    if (JSON.stringify(this.health) !== before) this.#markGap();
  }

  #followVisibility() {
    if (!document.hidden) return this.#stream.keepOpen();
    this.#stream.close();
    this.#isAway = true;
    this.#markGap();
  }

  #takeChange({action, service: {name, version, nodes}}) {
    this.#addToFeed({
      action,
      name,
      version,
      nodes: nodes.map(({address, namespace, pod}) => ({address, namespace, pod})),
    });
    this.#noteNamespaces(nodes);
    this.#onChange();
    this.#wake();
  }

  #regainStream() {
    this.#streamLost = this.#isAway = false;
    this.#lastHeard = new Date();
    this.#markGap();
    this.#wake();
  }

  #loseStream() {
    this.#streamLost = true;
    this.#markGap();
  }

  // Opens a gap in the feed or closes it, as the interruption requires.
  #markGap() {
    const isMissing = this.interruption || this.#isAway;
    if (isMissing && !this.#gap) {
      let gap = {time: new Date(this.health.since), cause: "podregd's view was stale"};
      if (this.#isAway) gap = {cause: "this tab was hidden"};
      if (this.#streamLost) gap = {time: this.#lastHeard, cause: "no connection to podregd"};
      this.#gap = this.#addToFeed(gap);
    } else if (!isMissing && this.#gap) {
      this.#gap.until = new Date();
      this.#gap = null;
    }
    this.#onChange();
  }

  #addToFeed(fields) {
    this.feed.unshift({number: ++this.#feedCount, time: new Date(), ...fields});
    this.feed.splice(FEED_LENGTH);
    return this.feed[0];
  }
}
