//! A zoomable flamegraph per kind. A node's children are worked out when it is first drawn.

const FLAME = { row: 20, narrowest: 1.5, deepest: 200, letter: 6.7 };

function flamegraphView() {
  const all = withStatus("uncovered");
  const weight = weightFor(all);
  const found = filtered(all);
  const kept = state.tests ? found : found.filter((row) => !isApart(row));
  const rows = withWidths(kept, weight);
  if (!found.length) return h("div.panel", nothing(all, "No uncovered stack was recorded."));
  const direction = (title, inverted) => h("button",
    { id: `inverted-${inverted}`, "aria-pressed": `${state.inverted === inverted}`, onclick: () => go({ inverted, zoom: "" }) }, title);
  const byKind = groupBy(rows, (row) => row.kind);
  return [
    h("div.tools", direction("Top-down", ""), direction("Inverted", "1"),
      found.some(isApart) && h("button",
        { id: "tests", "aria-pressed": `${Boolean(state.tests)}`, onclick: () => go({ tests: state.tests ? "" : "1" }) }, "With test code"),
      h("span.legend", h("span.key.site", "site"), h("span.key.frame", "other frame"),
        state.q && h("span.key.match", "match"),
        h("span", `Width: ${WEIGHTS[weight].about}${["largest", "most"].includes(weight) ? ", for each site" : ""}. ` +
          "Click to zoom, or use the arrow keys, Enter and Esc."))),
    data.kinds.filter((kind) => byKind.has(kind)).map((kind) => flamegraph(kind, byKind.get(kind), weight)),
  ];
}

/** Divides each site's weight among its stacks, as `Sort::divide` does. */
function withWidths(rows, weight) {
  return [...groupBy(rows, (row) => row.site ?? row.kind).values()].flatMap((rows) => {
    const sum = rows.reduce((sum, row) => sum + row[weight], 0);
    const whole = rows[0].site || weight === "largest" ? total(rows)[weight] : sum;
    const maker = weight === "largest" && rows.find((row) => row.largest === whole);
    return rows.map((row) => ({ ...row, width: maker ? (row === maker) * whole : (row[weight] * whole) / (sum || 1) }));
  });
}

function flameNode(name, rows, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  const placeIn = (row, depth) => (state.inverted ? row.stack.length - depth : depth - 1);
  const weigh = (rows) => rows.reduce((sum, row) => sum + row.width, 0);
  const own = parent ? rows.filter((row) => row.at === placeIn(row, depth)) : [];
  const value = weigh(rows);
  let children;
  const node = {
    name, parent, depth, value,
    // The frames on the way here, by which the URL names it.
    path: parent ? `${parent.path}.${rows[0].stack[placeIn(rows[0], depth)]}` : rows[0]?.kind,
    // A wide caller that allocates a trifle itself is not marked as a site.
    site: weigh(own) >= value / 10 && own[0]?.site,
    frame: parent && frames[rows[0].stack[placeIn(rows[0], depth)]],
    children: () => (children ??= [...groupBy(rows.filter((row) => row.stack.length > depth),
      (row) => frames[row.stack[placeIn(row, depth + 1)]].name)]
      .map(([name, rows]) => flameNode(name, rows, node))
      .sort((a, b) => b.value - a.value)),
  };
  return node;
}

/** The node that the URL names, or as near to it as these stacks go. */
function zoomed(root) {
  const [kind, ...ids] = state.zoom.split(".");
  let node = root;
  for (const id of kind === root.path ? ids : []) {
    const child = node.children().find(({ name }) => name === frames[id]?.name);
    if (!child) break;
    node = child;
  }
  return node;
}

/** The boxes of `zoom`, its ancestors, and whatever below it is wide enough to see. Width is weight. */
function flameBoxes(zoom, width) {
  const boxes = [];
  const top = Math.max(0, zoom.depth - FLAME.deepest / 2);
  const add = (node, x, width) => boxes.push({ node, x, width, y: (node.depth - top) * FLAME.row });
  for (let node = zoom.parent; node && node.depth >= top; node = node.parent) add(node, 0, width);
  let isPartial = false;
  const widthOf = (node) => (width * node.value) / zoom.value;
  const descend = (node, x) => {
    add(node, x, widthOf(node));
    for (const child of node.children()) {
      const wide = widthOf(child);
      if (wide < FLAME.narrowest || child.depth - top > FLAME.deepest) isPartial = true;
      else descend(child, x);
      x += wide;
    }
  };
  descend(zoom, 0);
  return { boxes, isPartial, height: boxes.reduce((most, box) => Math.max(most, box.y), 0) + FLAME.row };
}

function paintFlames(canvas, { boxes, height }, zoom, cursor) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  const colors = Object.fromEntries(["site", "frame", "match", "text"].map((name) =>
    [name, style.getPropertyValue(`--${name}`)]));
  const words = searchWords();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.getPropertyValue("--mono")}`;
  for (const { node, x, y, width } of boxes) {
    const isMatch = words.some((word) => spellings(node.name).includes(word));
    pen.globalAlpha = node.depth < zoom.depth ? 0.55 : 1;
    pen.fillStyle = isMatch ? colors.match : node.site ? colors.site : colors.frame;
    pen.fillRect(x, y, Math.max(1, width - 1), FLAME.row - 1);
    pen.fillStyle = pen.strokeStyle = colors.text;
    if (node === cursor) pen.strokeRect(x + 0.5, y + 0.5, Math.max(1, width - 2), FLAME.row - 2);
    const room = Math.floor((width - 8) / FLAME.letter);
    if (room < 3) continue;
    const name = shortName(node.name);
    pen.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, x + 4, y + 14, width - 8);
  }
}

function flamegraph(kind, rows, weight) {
  const drawn = rows.filter((row) => row.width > 0);
  const root = flameNode(`all uncovered ${kind}`, drawn, null);
  const sitesOf = (rows) => new Set(rows.map((row) => row.site).filter(Boolean)).size;
  const flat = sitesOf(rows) - sitesOf(drawn);
  const foreign = drawn.reduce((sum, row) => sum + (row.site ? 0 : row.width), 0);
  if (!root.value) {
    return h("p.panel.empty", `${kind} has ${counted(rows.length, "uncovered stack")}, but none with ` +
      `${WEIGHTS[weight].about}. Choose another weight.`);
  }
  let [zoom, cursor, layout] = [zoomed(root), zoomed(root), null];
  const [status, hint, actions] = [h("p.mono", { role: "status" }), h("p.caption"), h("span.actions")];
  const describe = (node) => fill(status,
    h("b", `${amount(weight, node.value)} (${percent(node.value, root.value)}) `),
    node.name, " ", h("span.dim", node.frame?.file));
  const show = (newCursor, newZoom = zoom) => {
    if (newZoom !== zoom) remember({ zoom: newZoom === root ? "" : newZoom.path });
    [cursor, zoom] = [newCursor, newZoom];
    layout = flameBoxes(zoom, canvas.clientWidth);
    paintFlames(canvas, layout, zoom, cursor);
    describe(cursor);
    fill(hint, flat > 0 && `No width by this weight: ${counted(flat, "site")}. `,
      foreign > 0 && `${amount(weight, foreign)} of the width has no frame of your own, and so is at no site. `,
      layout.isPartial && "Some frames are too narrow or too deep to draw. Zoom in or search to see them.");
    fill(actions,
      cursor.site && h("a", { href: linkTo({ view: "", site: cursor.site.key, zoom: "" }) }, "Open site"),
      zoom !== root && h("button", { onclick: () => (show(root, root), canvas.focus()) }, "Reset zoom"));
  };
  const under = ({ offsetX, offsetY }) => layout?.boxes.find(({ x, y, width }) =>
    offsetY >= y && offsetY < y + FLAME.row && offsetX >= x && offsetX < x + width)?.node;
  const onkeydown = (event) => {
    const siblings = cursor.parent?.children() ?? [];
    const beside = (step) => siblings[siblings.indexOf(cursor) + step];
    const moves = {
      ArrowUp: cursor.parent, ArrowDown: cursor.children()[0], ArrowLeft: beside(-1), ArrowRight: beside(1),
      Enter: cursor, Escape: root,
    };
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    const node = moves[event.key] ?? cursor;
    const isInView = event.key.startsWith("Arrow") && layout.boxes.some((box) => box.node === node);
    show(node, isInView ? zoom : node);
    const y = canvas.getBoundingClientRect().top + layout.boxes.find((box) => box.node === node).y;
    if (y < 80 || y > innerHeight - 2 * FLAME.row) scrollBy(0, y - innerHeight / 2);
  };
  const canvas = h("canvas", {
    tabindex: 0, role: "application", "aria-label": `${kind} flamegraph`, onkeydown,
    onclick: (event) => under(event) && show(under(event), under(event)),
    onmousemove: (event) => describe(under(event) ?? cursor),
    onmouseleave: () => describe(cursor),
  });
  // The ruler has the canvas's width, but does not change size when a zoom changes its height.
  const ruler = h("div");
  new ResizeObserver(() => ruler.isConnected && requestAnimationFrame(() => show(cursor))).observe(ruler);
  return h("section.panel.padded.flame", h("div.head", h(`span.kind.${kind}`, kind), status, actions), ruler, canvas, hint);
}
