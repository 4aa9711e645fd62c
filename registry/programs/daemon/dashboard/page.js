// The page as a whole, and when it is drawn.

const DRAW_DELAY_MS = 100;
// A release can go unreported, so a press holds the page for no longer than this.
const LONGEST_PRESS_MS = 2000;
const LONGEST_REASON = 400;

const byId = (id) => document.getElementById(id);
const clock = (time) => time.toLocaleTimeString("en-GB");
const note = (text) => element("p.note", {}, text);

const model = new Model(renderSoon);
const isFiltered = () => choices.search.active || model.namespace !== "";

function warning() {
  const {state, since, error} = model.health;
  if (state === "starting") return `Waiting for the first sync. ${error}`;
  if (state === "stale")
    return `The view is stale since ${new Date(since).toLocaleString()}. ${error}`;
  if (model.interruption) return `The view may be stale: ${model.interruption}. Trying again.`;
  return [...model.errors].map(([what, cause]) => `Cannot read ${what}: ${cause}.`).join(" ");
}

function renderHeader() {
  const text = warning();
  patch(byId("banner"), [text]);
  byId("banner").hidden = text === "";
  patch(
    byId("namespace"),
    ["", ...[...model.namespaces].sort(naturally)].map((name) =>
      element("option", {key: name, value: name}, name || "All namespaces"),
    ),
  );
  if (byId("namespace").value !== model.namespace) byId("namespace").value = model.namespace;
}

function renderServices(claims) {
  const found = model.services && choices.search.servicesAmong(model.services);
  let totals = "Loading…";
  let content = note("Loading…");
  if (found) {
    const nodes = countNodes(found.flatMap((service) => service.versions));
    totals = `${count(found.length, "service")}, ${count(nodes, "node")}`;
    if (choices.search.active) totals += " found";
    const otherwise = note(isFiltered() ? "No service matches." : "No service has a live node.");
    content = found.length > 0 ? drawServices(found, claims) : otherwise;
  }
  patch(byId("totals"), [totals]);
  const gaps = model.missing.map(({pod, error}) =>
    element(
      "p.note.gap",
      {key: pod},
      value(`The counts lack the callers of ${pod || "other replicas"}: ${error}`),
    ),
  );
  patch(byId("services"), [element("h2", {}, "Services"), gaps, content]);
}

function drawClaim(claim) {
  const [address] = choices.search.matchesFirst(claim.addresses, String);
  return element(
    "li",
    {key: JSON.stringify([claim.service, podOf(claim), claim.dialect])},
    element(
      "div.line",
      {},
      element("strong", {}, value(claim.service)),
      element("span.pod", {}, isolated(podOf(claim))),
      element("span.soft", {}, isolated(claim.dialect)),
      choices.search.active && address && element("span.addresses.soft", {}, value(address)),
    ),
    element(
      isCordoned(claim) ? "div.reason.cordoned" : "div.reason",
      {},
      value(claim.reason, LONGEST_REASON),
    ),
  );
}

function renderClaims(claims) {
  const found = choices.search.claimsAmong(claims);
  const [items, more] = paged(["claims"], found, choices.search.active ? 25 : 5, drawClaim);
  const otherwise = model.claims?.length > 0 ? "None matches." : "None.";
  patch(byId("not-live"), [
    element(
      "h2.line",
      {},
      "Not live",
      found.length > 0 && element("span.soft", {}, found.length.toLocaleString("en")),
    ),
    element("ul", {}, items),
    more,
    found.length === 0 && note(model.claims ? otherwise : "Loading…"),
  ]);
}

function drawGap({number, time, until, cause}) {
  const span = until ? `from ${clock(time)} to ${clock(until)}` : `since ${clock(time)}`;
  return element("li.gap", {key: number}, `Changes ${span} may be missing: ${cause}.`);
}

function drawChange({number, time, action, name, version, nodes}) {
  const texts = [...new Set([...nodes.map(podOf), ...nodes.map((node) => node.address)])];
  const where = paged(["change", number], choices.search.matchesFirst(texts, String), 4, (text) =>
    element("span", {key: text}, value(text)),
  );
  return element(
    "li",
    {key: number},
    element(
      "div.line",
      {},
      element("time", {}, clock(time)),
      element(`span.${action}`, {}, action),
      element("strong", {}, isolated(name)),
      version && element("span", {}, value(version)),
    ),
    element("div.addresses.line.soft", {}, where),
  );
}

function renderFeed() {
  const isChange = (entry) => "action" in entry;
  const isWanted = (change) =>
    change.nodes.some((node) => model.inNamespace(node)) && choices.search.matchesChange(change);
  // A gap may hide a match, so no filter removes it.
  const found = model.feed.filter((entry) => !isChange(entry) || isWanted(entry));
  const [items, more] = paged(["feed"], found, 25, (entry) =>
    isChange(entry) ? drawChange(entry) : drawGap(entry),
  );
  const changes = model.feed.filter(isChange).length;
  const otherwise =
    changes > 0
      ? `No match among the last ${count(changes, "change")}.`
      : "None seen since this page opened.";
  patch(byId("changes"), [
    element("h2", {}, "Changes"),
    element("ul", {}, items),
    more,
    !found.some(isChange) && note(otherwise),
  ]);
}

function render() {
  const claims = model.claimsInNamespace;
  renderHeader();
  renderServices(claims);
  renderClaims(claims);
  renderFeed();
}

let drawTimer = 0;
let pressedAt = -Infinity;

// A burst is drawn once. Nothing moves during a press, which would then end on another element.
function renderSoon() {
  drawTimer ||= setTimeout(() => {
    drawTimer = 0;
    if (performance.now() - pressedAt < LONGEST_PRESS_MS) renderSoon();
    else render();
  }, DRAW_DELAY_MS);
}

addEventListener("pointerdown", () => (pressedAt = performance.now()));
for (const release of ["pointerup", "pointercancel"])
  addEventListener(release, () => (pressedAt = -Infinity));

// So that a reload keeps them, and a link passes them on.
function putInUrl(name, text) {
  const url = new URL(location);
  if (text) url.searchParams.set(name, text);
  else url.searchParams.delete(name);
  history.replaceState(null, "", url);
}

byId("search").oninput = ({target}) => {
  choices.search = new Search(target.value);
  choices.openInSearch.clear();
  render();
  putInUrl("search", target.value);
};
byId("namespace").onchange = ({target}) => {
  model.chooseNamespace(target.value);
  render();
  putInUrl("namespace", model.namespace);
};

const linked = new URLSearchParams(location.search);
byId("search").value = linked.get("search") ?? "";
choices.search = new Search(byId("search").value);
model.chooseNamespace(linked.get("namespace") ?? "");
render();
model.start();
