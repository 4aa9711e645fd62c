// Drawing in place. An element that stays is never replaced or moved, so it keeps the focus, the
// selection, and a click that has begun.

// Describes an element. `spec` is "tag.class.class". Of the attributes, `key` tells siblings apart,
// `onclick` is a function, and one that is undefined is left out. Children that are false are too.
function element(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const {key = "", onclick = null, ...rest} = attributes;
  if (classes.length > 0) rest.class = classes.join(" ");
  return {tag, identity: `${spec} ${key}`, onclick, attributes: rest, children};
}

const identities = new WeakMap();

function create(tag) {
  if (!tag) return document.createTextNode("");
  const isDrawing = tag === "svg" || tag === "path";
  return document.createElementNS(`http://www.w3.org/${isDrawing ? "2000/svg" : "1999/xhtml"}`, tag);
}

// Makes the children of `parent` what is described. A string becomes text, never markup.
function patch(parent, children) {
  const wanted = byIdentity(children.flat(Infinity).filter(Boolean));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    if (wanted.has(identities.get(node))) kept.set(identities.get(node), node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [identity, child] of wanted) {
    const node = kept.get(identity) ?? create(child.tag);
    identities.set(node, identity);
    if (child.tag) patchElement(node, child);
    else if (node.data !== child) node.data = child;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Siblings that are alike are told apart by their order.
function byIdentity(children) {
  const seen = new Map();
  return new Map(
    children.map((child) => {
      const identity = child.identity ?? "text";
      seen.set(identity, (seen.get(identity) ?? 0) + 1);
      return [`${seen.get(identity)} ${identity}`, child];
    }),
  );
}

function patchElement(node, {attributes, onclick, children}) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined) node.removeAttribute(name);
    else if (node.getAttribute(name) !== String(value)) node.setAttribute(name, value);
  }
  node.onclick = onclick;
  patch(node, children);
}
