// The list of services: in each its versions, and in each version its nodes.

// With no more services than this, they start open.
const FEW_SERVICES = 8;
// A search is drawn at each key, so it opens services only until they fill so many lines.
const LINES_IN_SEARCH = 50;
const VERSION_BADGES = 6;

const countNodes = (versions) => sum(versions.map((version) => version.nodes.length));
const versionName = ({version}) => version || "no version";
const inNamespace = ({where}) => where && ` in ${where}`;
const isCordoned = (claim) => claim.reason.startsWith("it is cordoned");

// What a search leaves out still has its part of the calls.
const someNodes = (shown, size) => (shown < size ? `${shown} of ` : "") + count(size, "node");
const versionsShown = () => (choices.search.active ? 5 : 20);
const nodesShown = () => (choices.search.active ? 10 : 25);

function linesOf({versions}) {
  const lines = ({nodes}) => 3 + Math.min(nodes.length, nodesShown());
  return sum(versions.slice(0, versionsShown()).map(lines));
}

function drawServices(services, claims) {
  const claimsOf = Map.groupBy(claims, (claim) => claim.service);
  const {search} = choices;
  const open = search.active ? choices.openInSearch : choices.open;
  let lines = 0;
  return paged(["services"], services, 50, (service) => {
    const {name} = service;
    // Decided once, so that another service's arrival does not close this one.
    if (!open.has(name))
      open.set(name, search.active ? lines < LINES_IN_SEARCH : services.length <= FEW_SERVICES);
    lines += linesOf(service);
    const toggle = button(
      "button.toggle.line",
      {"aria-expanded": open.get(name)},
      () => open.set(name, !open.get(name)),
      drawSummary(service, claimsOf.get(name) ?? [], open.get(name)),
    );
    return element(
      "div.service",
      {key: name},
      element("h3", {}, toggle),
      open.get(name) && drawVersions(service),
    );
  });
}

function drawSummary({name, size, versions}, claims, isOpen) {
  const cordoned = claims.filter(isCordoned).length;
  const badges = versions
    .slice(0, VERSION_BADGES)
    .map((version) =>
      element(
        "span.badge",
        {key: version.version},
        isolated(versionName(version).slice(0, LONGEST_TEXT)),
        version.parts.map((part) => ` · ${part.percent}${inNamespace(part)}`).join(""),
      ),
    );
  const others = versions.length - badges.length;
  return [
    element("strong", {}, isolated(name)),
    element("span.soft", {}, someNodes(countNodes(versions), size)),
    !isOpen && [
      badges,
      others > 0 && element("span.soft", {}, `and ${count(others, "more version")}`),
      drawFailures(name, versions),
    ],
    cordoned > 0 && element("span.badge.cordoned", {}, `${cordoned} cordoned`),
    claims.length > cordoned &&
      element("span.badge.failing", {}, `${claims.length - cordoned} not live`),
  ];
}

function drawVersions({name, versions, policies, problems}) {
  return element(
    "div.versions",
    {},
    policies.map((policy) => drawPolicy(name, policy)),
    problems.length > 0 &&
      element(
        "div",
        {},
        paged([name, "problems"], problems, 3, (problem) =>
          element("p.problem", {key: problem}, value(problem)),
        ),
      ),
    paged([name, "versions"], versions, versionsShown(), (version) => drawVersion(name, version)),
  );
}

function drawVersion(name, version) {
  const {parts, nodes, size} = version;
  const place = [name, version.version];
  const heading = element(
    "h4.line",
    {},
    element("span.name", {}, value(versionName(version))),
    element("span.soft", {}, someNodes(nodes.length, size)),
    parts.map((part) =>
      element(
        "span.part",
        {key: part.where},
        "planned ",
        element("strong", {}, part.percent),
        ` of calls${inNamespace(part)}`,
        element("span.bar", {style: `--part: ${part.share * 100}%`}),
      ),
    ),
  );
  const fact = (key, content) =>
    content && [element("dt", {key}, key), element("dd", {key}, content)];
  const facts = element(
    "dl",
    {},
    fact("Metadata", pairs([...place, "metadata"], version.metadata)),
    fact("Endpoints", drawEndpoints(place, version.endpoints)),
  );
  const columns = ["Address", "Share", "Pod", "Zone", "Metadata"].map((title) =>
    element(`th.${title.toLowerCase()}`, {}, title === "Pod" ? "Pod and id" : title),
  );
  const [rows, more] = paged([...place, "nodes"], nodes, nodesShown(), (node) =>
    drawNode([...place, "node", node.namespace, node.id], node),
  );
  return element(
    "div.version",
    {key: version.version},
    element(
      "div.about",
      {},
      heading,
      parts.map((part) => drawCalls(name, part)),
      facts,
    ),
    element(
      "table",
      {},
      element("thead", {}, element("tr", {}, columns)),
      element("tbody", {}, rows),
    ),
    more,
  );
}

function drawEndpoints(place, endpoints) {
  const draw = ({name, request, response, metadata}) =>
    element(
      "div.endpoint",
      {key: name},
      value(name),
      (request || response) &&
        element(
          "span.soft",
          {},
          " (",
          value(typeText(request)),
          ") → (",
          value(typeText(response)),
          ")",
        ),
      pairs([...place, "endpoint", name], metadata),
    );
  return (
    endpoints.length > 0 &&
    paged([...place, "endpoints"], choices.search.matchesFirst(endpoints, endpointText), 4, draw)
  );
}

function drawNode(place, node) {
  return element(
    "tr",
    {key: `${node.namespace}/${node.id}`},
    element(
      "td.address",
      {},
      value(node.address),
      node.part?.live === false && element("div.id", {}, "not live"),
    ),
    element("td.share", {title: node.part?.why}, node.part?.percent ?? "–"),
    element("td.pod", {}, isolated(podOf(node)), element("div.id", {}, value(node.id))),
    element("td.zone", {}, node.zone && value(node.zone)),
    element("td.metadata", {}, pairs(place, node.metadata)),
  );
}
