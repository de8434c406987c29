const byId = (id) => document.getElementById(id);
const voxels = JSON.parse(byId("voxels").textContent);
const switches = [...document.querySelectorAll("#clusters input")];
const windowNote = byId("readout").textContent;
// A pixel as one number, in the order in which a canvas keeps its bytes.
const pixel = (hex, alpha = 255) =>
  new Uint32Array(Uint8Array.of(...hex.match(/\w\w/g).map((part) => parseInt(part, 16)), alpha).buffer)[0];
const doubtPixels = ramp.map((hex) => pixel(hex));
const grid = {};

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function decode(urls, channels) {
  const pictures = await Promise.all(urls.map((src) =>
    new Promise((done) => Object.assign(new Image(), { onload() { done(this); }, src }))));
  const { width, height } = pictures[0];
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  const values = new Uint8Array(urls.length * width * height * channels);
  let at = 0;
  for (const picture of pictures) {
    context.drawImage(picture, 0, 0);
    const rgba = context.getImageData(0, 0, width, height).data;
    for (let i = 0; i < rgba.length; i += 4) for (let c = 0; c < channels; c++) values[at++] = rgba[i + c];
  }
  return values;
}

class View {
  constructor(figure, plane, bare) {
    Object.assign(this, plane, { figure, bare, slider: figure.querySelector("input") });
    [this.under, this.over] = figure.querySelectorAll("canvas");
    // For each pixel of the canvas, its voxel's place within a slice; -1 beside a tilted slice.
    const [width, height] = this.size, [rows, columns] = this.shape;
    const { a, b, c, d, e, f } = new DOMMatrix(this.placement).inverse();
    this.places = new Int32Array(width * height);
    for (let y = 0.5, p = 0; y < height; y++) for (let x = 0.5; x < width; x++) {
      const column = Math.floor(a * x + c * y + e), row = Math.floor(b * x + d * y + f);
      const inside = row >= 0 && row < rows && column >= 0 && column < columns;
      this.places[p++] = inside ? row * this.jumps[1] + column * this.jumps[2] : -1;
    }
  }

  get origin() { return this.slider ? this.slider.value * this.jumps[0] : 0; }

  voxelAt(event) {
    const box = this.over.getBoundingClientRect(), [width, height] = this.size;
    const zoom = Math.min(box.width / width, box.height / height);
    const x = Math.floor((event.clientX - box.left - box.width / 2) / zoom + width / 2);
    const y = Math.floor((event.clientY - box.top - box.height / 2) / zoom + height / 2);
    const place = x >= 0 && x < width ? this.places[y * width + x] : -1;
    return place >= 0 ? this.origin + place : -1;
  }

  draw() {
    if (this.slider) this.figure.querySelector("output").value = this.slider.value * this.stride;
    const mode = byId("mode").value, covered = byId("overlay").checked && !this.bare;
    this.drawInput();
    if (covered) this.drawOverlay(mode);
    this.over.style.opacity = !covered ? 0 : mode === "outlines" ? 1 : byId("opacity").value;
    this.under.style.filter = covered && mode !== "outlines" ? "grayscale(1)" : "";
  }

  drawInput() {
    const [rows, columns] = this.shape, { origin, jumps } = this, { channels } = voxels;
    const slice = new ImageData(columns, rows), rgba = slice.data.fill(255), step = channels > 1 ? 1 : 0;
    for (let row = 0, p = 0; row < rows; row++) for (let column = 0; column < columns; column++, p += 4) {
      const at = (origin + row * jumps[1] + column * jumps[2]) * channels;
      for (let c = 0; c < 3; c++) rgba[p + c] = grid.input[at + c * step];
    }
    const sheet = new OffscreenCanvas(columns, rows), context = this.under.getContext("2d");
    sheet.getContext("2d").putImageData(slice, 0, 0);
    context.resetTransform();
    context.clearRect(0, 0, ...this.size);
    context.setTransform(...this.placement);
    context.imageSmoothingEnabled = this.smooth;
    context.drawImage(sheet, 0, 0);
  }

  drawOverlay(mode) {
    const [width] = this.size, { origin, places } = this;
    const inks = [0, ...switches.map((box) => (box.checked ? pixel(colours[box.value]) : 0))];
    const picture = new ImageData(...this.size), pixels = new Uint32Array(picture.data.buffer);
    const labels = new Uint8Array(places.length);
    for (let p = 0; p < places.length; p++) {
      const label = places[p] < 0 ? 0 : grid.labels[origin + places[p]];
      if (!inks[label]) continue;
      labels[p] = label;
      if (mode === "labels") pixels[p] = inks[label];
      if (mode === "uncertainty") pixels[p] = doubtPixels[grid.uncertainty[origin + places[p]] * ramp.length >> 8];
    }
    // A border takes the colour of the lower label, so that it is one line and not two.
    if (mode === "outlines") for (const step of [1, width]) for (let p = step; p < labels.length; p++) {
      const one = labels[p], other = labels[p - step];
      if (one !== other && (step > 1 || p % width)) pixels[p] = pixels[p - step] = inks[Math.min(one, other) || one + other];
    }
    this.over.getContext("2d").putImageData(picture, 0, 0);
  }
}

async function start() {
  [grid.labels, grid.input, grid.uncertainty] = await Promise.all(
    [inflate(voxels.labels), decode(voxels.input, voxels.channels), decode(voxels.uncertainty, 1)]);
  const views = [...document.querySelectorAll("figure")].map(
    (figure, k) => new View(figure, planes[k], k === 0 && !planes[k].axis));
  const drawAll = () => {
    byId("key").hidden = byId("mode").value !== "uncertainty";
    byId("opacity").disabled = byId("mode").value === "outlines";
    views.forEach((view) => view.draw());
  };
  for (const view of views) {
    view.over.onpointerleave = () => { byId("readout").textContent = windowNote; };
    view.over.onpointerdown = view.over.onpointermove = (event) => {
      const at = view.voxelAt(event);
      if (at < 0) return;
      byId("readout").textContent = names[grid.labels[at] - 1] ?? "outside the mask";
      if (event.buttons !== 1 || !view.slider) return;
      for (const other of views) other.slider.value = Math.floor(at / other.jumps[0]) % other.count;
      drawAll();
    };
    if (!view.slider) continue;
    view.slider.oninput = () => view.draw();
    view.over.onwheel = (event) => {
      event.preventDefault();
      view.slider.valueAsNumber += Math.sign(event.deltaY);
      view.draw();
    };
  }
  byId("tools").oninput = byId("clusters").oninput = drawAll;
  document.onkeydown = (event) => {
    if (event.key === "o" && !event.ctrlKey && !event.metaKey) byId("overlay").click();
  };
  drawAll();
  document.body.dataset.ready = "yes";
}

byId("ramp").style.background = `linear-gradient(to right, ${ramp})`;
start();
