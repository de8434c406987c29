// The voxels of the page, as voxels.py packed them. A voxel is named by its place in array order.

async function inflate(text) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Unsigned integers from their byte planes, the lowest byte first. */
async function unpack(texts) {
  const planes = await Promise.all(texts.map(inflate));
  if (planes.length === 1) return planes[0];
  const numbers = new (planes.length === 2 ? Uint16Array : Uint32Array)(planes[0].length);
  planes.forEach((plane, k) => {
    for (let i = 0; i < plane.length; i++) numbers[i] |= plane[i] << (8 * k);
  });
  return numbers;
}

async function decodePictures(urls, channels, levels) {
  const pictures = await Promise.all(urls.map((src) =>
    new Promise((done) => Object.assign(new Image(), { onload() { done(this); }, src }))));
  const { width, height } = pictures[0];
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  let at = 0;
  for (const picture of pictures) {
    context.drawImage(picture, 0, 0);
    const rgba = context.getImageData(0, 0, width, height).data;
    for (let i = 0; i < rgba.length; i += 4) {
      for (let c = 0; c < channels; c++) levels[at++] = rgba[i + c];
    }
  }
}

/** One channel of the input, or its three colours. */
class Scan {
  /** `ranks` gives each voxel's place in the lists that cover only the mask. */
  static async load(packed, ranks) {
    const scan = Object.assign(new Scan(), packed, { ranks }), { exact, channels, pictures } = packed;
    scan.levels = new Uint8ClampedArray(ranks.length * channels); // The values, through the window.
    if (pictures.length) await decodePictures(pictures, channels, scan.levels);
    if (exact) {
      exact.codes = await Promise.all(exact.codes.map(unpack));
      exact.step = 10 ** exact.exponent;
      scan.shadeExactValues();
    }
    return scan;
  }

  shadeExactValues() {
    const [black, white] = this.window;
    for (let at = 0; at < this.ranks.length; at++) {
      if (!this.isExact(at)) continue;
      for (let c = 0; c < this.channels; c++) {
        this.levels[at * this.channels + c] = 255 * (this.value(at, c) - black) / (white - black);
      }
    }
  }

  isExact(at) { return this.exact !== null && (this.exact.everywhere || this.ranks[at] >= 0); }

  /** The input's value at a voxel that `isExact`; NaN if it has none. */
  value(at, channel) {
    const { everywhere, codes, first, step } = this.exact;
    const code = codes[channel][everywhere ? at : this.ranks[at]];
    return code ? (first + code - 1) * step : NaN;
  }

  /** The input's value as far as the picture tells it, which is only within the window. */
  roughValue(at, channel) {
    const [black, white] = this.window;
    return black + this.levels[at * this.channels + channel] * (white - black) / 255;
  }
}

class Grid {
  static async load(packed) {
    const grid = Object.assign(new Grid(), packed), { shape } = packed;
    grid.jumps = shape.map((_, axis) => shape.slice(axis + 1).reduce((a, b) => a * b, 1));
    for (const name in grid.maps) grid.maps[name] = await unpack(grid.maps[name]);
    grid.memberships = await Promise.all(packed.memberships.map(unpack));
    grid.rankMask();
    grid.scans = await Promise.all(packed.scans.map((scan) => Scan.load(scan, grid.ranks)));
    return grid;
  }

  /** Find each voxel's place in the lists over the mask, and fill in its own label's membership. */
  rankMask() {
    const { labels } = this.maps, { memberships } = this, next = new Int32Array(257);
    for (let at = 0; at < labels.length; at++) if (labels[at]) next[labels[at] + 1]++;
    for (let label = 1; label < next.length; label++) next[label] += next[label - 1];
    this.ranks = new Int32Array(labels.length).fill(-1);
    for (let at = 0; at < labels.length; at++) {
      if (!labels[at]) continue;
      const rank = this.ranks[at] = next[labels[at]]++;
      let rest = this.steps;
      for (let k = 0; k < memberships.length; k++) rest -= memberships[k][rank];
      memberships[labels[at] - 1][rank] = rest;
    }
  }

  place(point) { return point.reduce((sum, index, axis) => sum + index * this.jumps[axis], 0); }

  membership(at, label) {
    return this.ranks[at] < 0 ? 0 : this.memberships[label - 1][this.ranks[at]] / this.steps;
  }

  lesion(at) { return this.maps.lesions[at] / this.steps; }

  uncertainty(at) {
    const count = this.memberships.length;
    let strongest = 0;
    for (let label = 1; label <= count; label++) {
      strongest = Math.max(strongest, this.membership(at, label));
    }
    return Math.min((1 - strongest) * count / (count - 1), 1);
  }
}
