// The small parts of the page: untrusted text, and lists that are too long to draw whole.

const LONGEST_TEXT = 160;
const CONTEXT = 30;
const MORE_ITEMS = 100;

// What the user has chosen. A place names a part of the page, as in [service, version].
const choices = {
  search: new Search(""),
  // By service. Opening or closing one during a search lasts as long as that search.
  open: new Map(),
  openInSearch: new Map(),
  // By place, as JSON.
  limits: new Map(),
  wholeTexts: new Set(),
};

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function button(spec, attributes, act, ...children) {
  const onclick = () => {
    act();
    render();
  };
  return element(spec, {...attributes, onclick}, children);
}

// Draws the first items, and a button for more.
function paged(place, items, firstLimit, draw) {
  const key = JSON.stringify(place);
  const limit = choices.limits.get(key) ?? firstLimit;
  const more =
    items.length > limit &&
    button(
      "button.more",
      {},
      () => choices.limits.set(key, limit + MORE_ITEMS),
      `Show more (${(items.length - limit).toLocaleString("en")} left)`,
    );
  return [items.slice(0, limit).map(draw), more];
}

// Text in a box of its own. Controls are spelled out, because one could end that box.
function isolated(text) {
  const shown = text.replace(
    /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const ranges = choices.search.rangesIn(shown);
  const port = shown.search(/:\d{1,5}$/);
  if (port < 0) return element("bdi", {}, marked(shown, ranges, 0, shown.length));
  return element(
    "bdi",
    {},
    marked(shown, ranges, 0, port),
    element("span.port", {}, marked(shown, ranges, port, shown.length)),
  );
}

// The text from `from` to `to`, with what the ranges cover marked.
function marked(text, ranges, from, to) {
  const pieces = [];
  for (const [start, end] of ranges) {
    if (end <= from || start >= to) continue;
    const first = Math.max(start, from);
    pieces.push(text.slice(from, first));
    from = Math.min(end, to);
    pieces.push(element("mark", {}, text.slice(first, from)));
  }
  return [...pieces, text.slice(from, to)];
}

// The start of a long text, and the surroundings of each word of the search that comes later.
function abridged(text, longest) {
  const between = (start, end) => text.slice(start, end).replace(/\p{Surrogate}/gu, "");
  const start = between(0, longest);
  const excerpts = choices.search.patterns
    .filter((pattern) => !pattern.test(start))
    .map((pattern) => pattern.exec(text))
    .filter(Boolean)
    .map((match) =>
      between(Math.max(0, match.index - CONTEXT), match.index + match[0].length + CONTEXT),
    );
  return [start, ...excerpts].join(" … ") + " …";
}

// Untrusted text of any length.
function value(text, longest = LONGEST_TEXT) {
  if (text.length <= longest + CONTEXT) return isolated(text);
  const whole = choices.wholeTexts.has(text);
  const toggle = () => (whole ? choices.wholeTexts.delete(text) : choices.wholeTexts.add(text));
  return [
    isolated(whole ? text : abridged(text, longest)),
    " ",
    button("button.more", {"aria-expanded": whole}, toggle, whole ? "Show less" : "Show all"),
  ];
}

function pairs(place, metadata) {
  const entries = Object.entries(metadata).sort(([a], [b]) => naturally(a, b));
  const draw = ([key, text]) =>
    element("span.pair", {key}, element("span.soft", {}, value(key), "="), value(text));
  return (
    entries.length > 0 &&
    element(
      "div.pairs",
      {},
      paged(
        place,
        choices.search.matchesFirst(entries, (pair) => pair.join("=")),
        12,
        draw,
      ),
    )
  );
}
