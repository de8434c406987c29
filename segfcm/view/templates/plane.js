// One plane on the screen: the input on one canvas, and the overlay on another above it.

/** A colour as one number, in the order in which a canvas keeps its bytes. */
const ink = ([red, green, blue], opacity = 1) =>
  new Uint32Array(Uint8Array.of(red, green, blue, Math.round(255 * opacity)).buffer)[0];
const WHITE = ink([255, 255, 255]);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Plane {
  /** `state` holds the crosshair's voxel, the point in the middle of each plane, and the zoom. */
  constructor(figure, layout, grid, state) {
    Object.assign(this, layout, { figure, grid, state });
    this.stage = figure.querySelector(".stage");
    this.slider = figure.querySelector("input");
    this.bare = figure.classList.contains("bare");
    [this.under, this.over] = figure.querySelectorAll("canvas");
  }

  get visible() { return this.stage.clientWidth > 0 && this.stage.clientHeight > 0; }

  /** The scale at which the whole slice just fits the stage. */
  get fit() {
    return Math.min(this.stage.clientWidth / this.size[0], this.stage.clientHeight / this.size[1]);
  }

  get index() { return this.axis === null ? 0 : this.state.cursor[this.axis]; }

  get origin() { return this.axis === null ? 0 : this.index * this.grid.jumps[this.axis]; }

  /** From (column, row) in the slice to CSS pixels. The slice never slides off the stage. */
  get matrix() {
    const scale = this.state.fit * this.state.zoom, { focus } = this.state;
    const placed = new DOMMatrix().scale(scale).multiply(new DOMMatrix(this.placement));
    const middle = placed.transformPoint({ x: focus[this.columnAxis], y: focus[this.rowAxis] });
    const shift = (room, length, at) =>
      length <= room ? (room - length) / 2 : clamp(room / 2 - at, room - length, 0);
    return new DOMMatrix().translate(
      shift(this.stage.clientWidth, scale * this.size[0], middle.x),
      shift(this.stage.clientHeight, scale * this.size[1], middle.y)).multiply(placed);
  }

  /** A copy of the grid point `base`, moved within this plane to a spot on the stage. */
  pointAt({ x, y }, base) {
    const found = this.matrix.inverse().transformPoint({ x, y }), point = [...base];
    [point[this.columnAxis], point[this.rowAxis]] = [found.x, found.y];
    return point;
  }

  /** The voxel under a spot on the stage, or null. */
  voxelAt(spot) {
    const voxel = this.pointAt(spot, this.state.cursor).map(Math.floor);
    return voxel.every((index, axis) => index >= 0 && index < this.grid.shape[axis]) ? voxel : null;
  }

  /** Where the middle of a voxel lies on the stage. */
  spotOf(voxel) {
    return this.matrix.transformPoint({ x: voxel[this.columnAxis] + 0.5, y: voxel[this.rowAxis] + 0.5 });
  }

  /** Draw what changed since the last call. `look` says what the overlay shows. */
  draw(look) {
    if (this.slider) {
      this.slider.value = this.index;
      this.figure.querySelector("output").value = this.index * this.grid.strides[this.axis];
    }
    if (!this.visible) return;
    const { x, y } = this.spotOf(this.state.cursor), crosshair = this.figure.querySelector(".crosshair");
    Object.assign(crosshair, { hidden: !this.state.placed, style: `left: ${x}px; top: ${y}px` });

    const density = Math.min(devicePixelRatio, 2);
    const matrix = new DOMMatrix().scale(density).multiply(this.matrix);
    const width = Math.round(density * this.stage.clientWidth);
    const height = Math.round(density * this.stage.clientHeight);
    const scene = `${matrix} ${width} ${height} ${this.index}`;
    if (scene === this.scene && look === this.look) return;
    Object.assign(this, { scene, look });
    for (const canvas of [this.under, this.over]) Object.assign(canvas, { width, height });
    this.drawInput(matrix, look.scan);
    const covered = look.shown && !this.bare;
    this.under.style.filter = covered && !look.outlines ? "grayscale(1)" : "";
    if (covered) this.drawOverlay(matrix, look, density);
  }

  drawInput(matrix, scan) {
    if (this.cut?.index !== this.index || this.cut.scan !== scan) {
      this.cut = { index: this.index, scan, sheet: this.cutSlice(scan) };
    }
    const context = this.under.getContext("2d");
    context.setTransform(matrix);
    // Far in, voxels are drawn as tiles, so that it is plain which one the numbers are of.
    context.imageSmoothingEnabled = this.smooth && Math.hypot(matrix.a, matrix.b) < 12;
    context.imageSmoothingQuality = "medium";
    context.drawImage(this.cut.sheet, 0, 0);
  }

  cutSlice({ channels, levels }) {
    const { shape, jumps } = this.grid, { rowAxis, columnAxis, origin } = this;
    const slice = new ImageData(shape[columnAxis], shape[rowAxis]), rgba = slice.data.fill(255);
    for (let row = 0, p = 0; row < slice.height; row++) {
      for (let column = 0; column < slice.width; column++, p += 4) {
        const at = (origin + row * jumps[rowAxis] + column * jumps[columnAxis]) * channels;
        for (let c = 0; c < 3; c++) rgba[p + c] = levels[channels > 1 ? at + c : at];
      }
    }
    const sheet = new OffscreenCanvas(slice.width, slice.height);
    sheet.getContext("2d").putImageData(slice, 0, 0);
    return sheet;
  }

  /** The voxel under each pixel of the canvas; -1 beside the slice. */
  placesUnder(matrix) {
    const { width, height } = this.over, { a, b, c, d, e, f } = matrix.inverse();
    const { shape, jumps } = this.grid, { rowAxis, columnAxis, origin } = this;
    const places = new Int32Array(width * height);
    for (let y = 0.5, p = 0; y < height; y++) {
      for (let x = 0.5; x < width; x++) {
        const column = Math.floor(a * x + c * y + e), row = Math.floor(b * x + d * y + f);
        const inside = row >= 0 && row < shape[rowAxis] && column >= 0 && column < shape[columnAxis];
        places[p++] = inside ? origin + row * jumps[rowAxis] + column * jumps[columnAxis] : -1;
      }
    }
    return places;
  }

  drawOverlay(matrix, look, density) {
    const { width, height } = this.over, places = this.placesUnder(matrix);
    const picture = new ImageData(width, height), pixels = new Uint32Array(picture.data.buffer);
    const regions = new Uint32Array(places.length);
    // Lines have their width on the screen at any zoom. They are thin where they would hide a gyrus.
    const thin = this.sides && Math.hypot(matrix.a, matrix.b) < 6 * density;
    for (const { regionOf, inkOf, line } of look.layers) {
      for (let p = 0; p < places.length; p++) regions[p] = places[p] < 0 ? 0 : regionOf(places[p]);
      const reach = Math.round(density * (line === "bold" && !thin ? 2 : 1));
      for (let y = 0, p = 0; y < height; y++) {
        const up = Math.min(reach, y) * width, down = Math.min(reach, height - 1 - y) * width;
        for (let x = 0; x < width; x++, p++) {
          const region = regions[p];
          if (!region) continue;
          const drawn = !line || regions[p - up] !== region || regions[p + down] !== region
            || regions[p - Math.min(reach, x)] !== region
            || regions[p + Math.min(reach, width - 1 - x)] !== region;
          if (drawn) pixels[p] = inkOf(region, places[p]) || pixels[p];
        }
      }
    }
    this.over.getContext("2d").putImageData(picture, 0, 0);
  }
}
