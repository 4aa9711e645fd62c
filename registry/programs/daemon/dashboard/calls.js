// A service's policy, and where its calls really go.

// As podregd keeps them, the newest first. That one is still being filled.
const SLOTS = 30;
const MEASURED_SLOTS = 2;

const percentFormat = new Intl.NumberFormat("en", {style: "percent", maximumSignificantDigits: 3});
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// The series of /v1/calls that `podreg top` counts, by service and namespace.
function groupCalls(series) {
  return Map.groupBy(
    series.filter(({pinned}) => !pinned),
    ({namespace, service}) => JSON.stringify([service, namespace]),
  );
}

// A version's calls, its failures, and the calls of all versions, from slot `from` up to `to`.
function callsIn(series, version, from, to) {
  const slotsOf = (some) => some.flatMap(({recent}) => recent.slice(from, to));
  const own = slotsOf(series.filter((one) => one.version === version));
  return {
    calls: sum(own.flat()),
    failed: sum(own.map(([, failed]) => failed)),
    all: sum(slotsOf(series).flat()),
  };
}

// Two lines from 0 to 100%, each with a gap where it had no calls to go by.
function drawPlot(series, version) {
  const slots = Array.from({length: SLOTS}, (_, age) => callsIn(series, version, age, age + 1));
  const line = (partOf) => {
    const parts = slots.map(partOf);
    const segment = (part, age) => {
      const point = `${SLOTS - age} ${(100 - 100 * part).toFixed(1)}`;
      return `${Number.isFinite(parts[age - 1]) ? "L" : "M"}${point}h-1`;
    };
    return parts.map((part, age) => (Number.isFinite(part) ? segment(part, age) : "")).join("");
  };
  const label = "The last 5 minutes, from 0 to 100%: its part in blue, its failures in red";
  return element(
    "span.plot",
    {title: label, role: "img", "aria-label": label},
    element(
      "svg",
      {viewBox: `0 0 ${SLOTS} 100`, preserveAspectRatio: "none"},
      element("path.failures", {d: line(({calls, failed}) => failed / calls)}),
      element("path.measured", {d: line(({calls, all}) => calls / all)}),
    ),
  );
}

// `part` is a version's in one namespace. Nothing for a service that nobody has reported on.
function drawCalls(name, part) {
  const series = model.calls.get(JSON.stringify([name, part.namespace]));
  if (!series) return false;
  const {calls, failed, all} = callsIn(series, part.version, 0, MEASURED_SLOTS);
  const figures = [
    element("span", {}, "measured ", element("strong", {}, percentFormat.format(calls / all))),
    element(
      failed > 0 ? "span.failing" : "span",
      {},
      element("strong", {}, percentFormat.format(failed / (calls || 1))),
      " failed",
    ),
    element("span.soft", {}, `${failed.toLocaleString("en")} of ${count(calls, "call")}`),
  ];
  return element(
    "div.calls.line",
    {key: part.namespace},
    element("span.soft", {}, `Last 20 s${inNamespace(part)}`),
    all > 0 ? figures : element("span", {}, "no call was reported"),
    drawPlot(series, part.version),
  );
}

// For a service that is closed.
function drawFailures(name, versions) {
  const counts = versions
    .flatMap((version) => version.parts)
    .map(({namespace, version}) =>
      callsIn(model.calls.get(JSON.stringify([name, namespace])) ?? [], version, 0, MEASURED_SLOTS),
    );
  const failed = sum(counts.map((one) => one.failed));
  const part = percentFormat.format(failed / sum(counts.map((one) => one.calls)));
  return failed > 0 && element("span.badge.failing", {}, `${part} failed`);
}

function drawPolicy(name, {where, values}) {
  return element(
    "dl.policy",
    {key: where},
    element("dt", {}, `Policy${inNamespace({where})}`),
    element("dd", {}, pairs([name, "policy", where], values)),
  );
}
