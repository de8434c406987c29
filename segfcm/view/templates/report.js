// The controls, the legend and the readout of the report.

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

/** What the controls ask the overlay to show: layers of regions, each filled or outlined. */
function chosenLook(grid) {
  const { labels, structures, objects, strokes } = grid.maps;
  const mode = byId("mode").value, opacity = byId("opacity").valueAsNumber, outlines = mode === "outlines";
  const ticked = (name) => byId(`show-${name}`)?.checked;
  const shown = colours.map((_, label) => ticked(label));
  const inks = colours.map((colour) => ink(colour, outlines ? 1 : opacity));
  const rampInks = rampColours.map((hex) => ink(hex.match(/\w\w/g).map((part) => parseInt(part, 16)), opacity));
  const shaded = (share) => rampInks[Math.round(share * (rampInks.length - 1))];

  const base = { regionOf: (at) => (shown[labels[at]] ? labels[at] : 0), inkOf: (label) => inks[label] };
  if (outlines) base.line = "bold";
  else if (mode === "uncertainty") base.inkOf = (_, at) => shaded(grid.uncertainty(at));
  else if (mode === "lesions") base.inkOf = (_, at) => shaded(grid.lesion(at));
  else if (mode === "structures") {
    const structureInks = [];
    for (const each of structureTable) structureInks[each.number] = ink(each.colour, opacity);
    base.inkOf = (_, at) => structureInks[structures[at]];
  } else if (mode !== "labels") {
    const label = Number(mode);
    base.inkOf = (_, at) => shaded(grid.membership(at, label));
  }

  const layers = [base];
  if (ticked("lesions")) {
    const solid = ink(markColours.lesions), line = mode === "labels" ? null : "bold";
    layers.push({ regionOf: (at) => grid.lesion(at) > 0.5, inkOf: () => solid, line });
  }
  if (ticked("objects")) layers.push({ regionOf: (at) => objects[at], inkOf: () => WHITE, line: "thin" });
  if (ticked("strokes")) {
    const solids = colours.map((colour) => ink(colour)), regionOf = (at) => strokes[at];
    layers.push({ regionOf, inkOf: (label) => solids[label] }, { regionOf, inkOf: () => WHITE, line: "thin" });
  }
  byId("key").hidden = ["labels", "outlines", "structures"].includes(mode);
  byId("opacity").disabled = outlines;
  const scan = grid.scans[byId("channel").selectedIndex];
  return { scan, shown: byId("overlay").checked, outlines, layers };
}

function valueText(scan, unit, at) {
  const channels = [...Array(scan.channels).keys()];
  if (scan.isExact(at)) {
    const values = channels.map((c) => scan.value(at, c));
    if (values.some(Number.isNaN)) return "none";
    return `${values.map((value) => Number(value.toPrecision(14))).join(" / ")} ${unit}`;
  }
  const values = channels.map((c) => scan.roughValue(at, c));
  const low = Math.min(...scan.window), high = Math.max(...scan.window), margin = (high - low) / 50;
  let sign = "≈";
  if (scan.channels === 1 && values[0] < low + margin) sign = "≲";
  if (scan.channels === 1 && values[0] > high - margin) sign = "≳";
  const rounded = (value) => (high - low > 50 ? Math.round(value) : Number(value.toPrecision(2)));
  return `${sign} ${values.map(rounded).join(" / ")} ${unit}`;
}

/** Show the numbers of one voxel, or of none. */
function showReadout(grid, voxel) {
  const texts = {}, { labels, structures, objects, lesions } = grid.maps;
  if (voxel) {
    const at = grid.place(voxel), label = labels[at];
    const xyz = voxel.map((index, axis) => index * grid.strides[axis]).reverse();
    texts.voxel = xyz.join(", ");
    texts.world = affine?.map((row) => xyz.reduce((sum, index, k) => sum + index * row[k], row[3]))
      .map((length) => length.toFixed(1)).join(", ");
    const channel = byId("channel").selectedIndex;
    texts.value = valueText(grid.scans[channel], units[channel], at);
    texts.label = [
      names[label - 1] ?? "outside the mask",
      structures && structureTable.find((each) => each.number === structures[at])?.name,
      objects?.[at] && `object ${objects[at]}`,
    ].filter(Boolean).join(", ");
    if (label) {
      texts.uncertainty = grid.uncertainty(at).toFixed(2);
      names.forEach((_, k) => { texts[k + 1] = grid.membership(at, k + 1).toFixed(2); });
    }
    if (lesions) texts.lesions = grid.lesion(at).toFixed(2);
  }
  for (const output of all("[data-read]")) output.textContent = texts[output.dataset.read] ?? "–";
}

async function start() {
  const grid = await Grid.load(JSON.parse(byId("voxels").textContent));
  const cursor = grid.shape.map((length) => length >> 1);
  for (const { axis, start } of layouts) if (axis !== null) cursor[axis] = start;
  const state = { cursor, focus: cursor.map((index) => index + 0.5), zoom: 1, placed: false, pointer: null };
  const planes = all("figure").map((figure, k) => new Plane(figure, layouts[k], grid, state));
  let look = chosenLook(grid);

  function update() {
    state.fit = Math.min(...planes.filter((plane) => plane.visible).map((plane) => plane.fit));
    byId("views").classList.toggle("zoomed", state.zoom > 1);
    byId("zoom").textContent = `${Number(state.zoom.toFixed(1))}×`;
    planes.forEach((plane) => plane.draw(look));
    const pointed = state.pointer?.plane.voxelAt(state.pointer.spot);
    showReadout(grid, pointed ?? (state.placed ? state.cursor : null));
  }

  function zoom(factor) {
    const plane = planes.find((each) => each.visible), { clientWidth, clientHeight } = plane.stage;
    if (state.placed) state.focus = state.cursor.map((index) => index + 0.5);
    const { focus } = state;
    zoomAndPan(plane, factor, { x: clientWidth / 2, y: clientHeight / 2 });
    state.focus = focus;
    update();
  }

  for (const plane of planes) {
    listenToPointers(plane, planes, update);
    listenToKeys(plane, planes, update);
    plane.slider?.addEventListener("input", () => {
      showSlice(plane, plane.slider.valueAsNumber);
      update();
    });
    new ResizeObserver(update).observe(plane.stage);
  }
  byId("tools").oninput = byId("legend").oninput = () => {
    planes.forEach((plane, k) => plane.figure.classList.toggle("chosen", k === byId("plane").selectedIndex));
    look = chosenLook(grid);
    update();
  };

  const shortcuts = {
    o: () => byId("overlay").click(),
    c: () => {
      byId("channel").selectedIndex = (byId("channel").selectedIndex + 1) % grid.scans.length;
      byId("tools").oninput();
    },
    "+": () => zoom(2),
    "=": () => zoom(2),
    "-": () => zoom(1 / 2),
    0: () => zoom(0),
  };
  byId("zoom-in").onclick = shortcuts["+"];
  byId("zoom-out").onclick = shortcuts["-"];
  byId("zoom").onclick = shortcuts[0];
  document.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key in shortcuts) {
      event.preventDefault(); // Or a focused menu would jump to its entry with that letter.
      shortcuts[key]();
    } else if (parent !== window) {
      parent.postMessage({ key }, "*"); // A batch's index and this page share their keys.
    }
  };
  onmessage = ({ source, data }) => {
    if (source === parent && data.key in shortcuts) shortcuts[data.key]();
  };
  byId("tools").oninput(); // A browser may have restored the controls from an earlier visit.
  document.body.dataset.ready = "yes";
}

// In a batch, the index shows this page under a heading of its own.
document.querySelector("header").hidden = parent !== window;
start();
