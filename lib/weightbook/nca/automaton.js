// The automaton for a browser: definition.py's step under firing.py's hash, and the one-shot edits of edits.py.
// Weights and states are float32. Sums are in float64, which is all that JavaScript has.
//
// A model is {channels, units, weights, filters, first_cell, clip, …} with the other fields of `Rule`.
// `weights` is w1, b1, w2 and b2 end to end, and `filters` begins with the identity and the two slopes.
const ALPHA = 3;
const CELLS = 4, OUTPUTS = 3; // `dense` keeps this block of sums in registers
const HISTORY_BYTES = 24 * 2 ** 20; // for each organism

function mix(x) {
  x = Math.imul(x ^ (x >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return (x ^ (x >>> 15)) >>> 0;
}

// [w1 and b1, w2 and b2]: views of the weights, each with a row for every input and then a row of biases.
function layers({ weights, units, channels }) {
  const split = weights.length - (units + 1) * channels;
  return [weights.subarray(0, split), weights.subarray(split)];
}

// A layer as `dense` reads it: OUTPUTS columns at a time.
function pack(layer, outputs) {
  const rows = layer.length / outputs, width = OUTPUTS * Math.ceil(outputs / OUTPUTS);
  const table = new Float64Array(rows * width);
  layer.forEach((weight, i) => {
    const row = Math.floor(i / outputs), column = i % outputs, lane = column % OUTPUTS;
    table[(column - lane) * rows + row * OUTPUTS + lane] = weight;
  });
  return { table, inputs: rows - 1, out: new Float64Array(CELLS * width) };
}

// One layer for CELLS cells at once. Inputs and outputs are laid out (number, cell).
function dense({ table, inputs, out }, x) {
  for (let o = 0, w = 0; o < out.length; o += CELLS * OUTPUTS, w += OUTPUTS) {
    let a0 = 0, a1 = 0, a2 = 0, a3 = 0, b0 = 0, b1 = 0, b2 = 0, b3 = 0, c0 = 0, c1 = 0, c2 = 0, c3 = 0;
    for (let i = 0; i < CELLS * inputs; i += CELLS, w += OUTPUTS) {
      const a = table[w], b = table[w + 1], c = table[w + 2];
      let v = x[i];
      a0 += a * v, b0 += b * v, c0 += c * v, v = x[i + 1];
      a1 += a * v, b1 += b * v, c1 += c * v, v = x[i + 2];
      a2 += a * v, b2 += b * v, c2 += c * v, v = x[i + 3];
      a3 += a * v, b3 += b * v, c3 += c * v;
    }
    const a = table[w], b = table[w + 1], c = table[w + 2];
    out[o] = a0 + a, out[o + 1] = a1 + a, out[o + 2] = a2 + a, out[o + 3] = a3 + a;
    out[o + 4] = b0 + b, out[o + 5] = b1 + b, out[o + 6] = b2 + b, out[o + 7] = b3 + b;
    out[o + 8] = c0 + c, out[o + 9] = c1 + c, out[o + 10] = c2 + c, out[o + 11] = c3 + c;
  }
  return out;
}

// One grid. `state` is (rows + 2, columns + 2, channels), with a border that stays empty.
class Automaton {
  constructor(model, rows, columns, seed) {
    const { channels, units, filters } = model, stride = columns + 2, area = (rows + 2) * stride;
    Object.assign(this, { model, rows, columns, seed, stride, step: 0 });
    this.cells = Int32Array.from({ length: rows * columns }, (_, i) => this.cell(Math.floor(i / columns), i % columns));
    const tag = (cell, middle) => cell - 1 - (middle >> 1) + 0x8000;
    this.tags = Uint32Array.from({ length: area }, (_, i) =>
      mix((tag(Math.floor(i / stride), rows) << 16) | tag(i % stride, columns)));
    this.around = Int32Array.from({ length: 9 }, (_, i) => (Math.floor(i / 3) - 1) * stride + (i % 3) - 1);
    this.taps = filters.map((f) => Int32Array.from(f.keys()).filter((i) => f[i]));
    this.layers = layers(model).map((layer, i) => pack(layer, i ? channels : units));
    this.senses = new Float64Array(CELLS * filters.length * channels);
    [this.state, this.next] = [0, 1].map(() => new Float32Array(area * channels));
    [this.before, this.after, this.near] = [0, 1, 2].map(() => new Uint8Array(area));
    this.idle = Float64Array.from(this.network([])); // the update of a cell with nothing around it
    this.state.set(model.first_cell, this.cell(rows >> 1, columns >> 1) * channels);
  }

  cell(row, column) {
    return (row + 1) * this.stride + column + 1;
  }

  // Mark the 3×3 around each cell that passes `test`.
  spread(marks, test) {
    const { cells, around } = this;
    marks.fill(0);
    for (let i = 0; i < cells.length; i++) {
      if (test(cells[i])) for (let k = 0; k < 9; k++) marks[cells[i] + around[k]] = 1;
    }
    return marks;
  }

  // NaN is alive, so that a blow-up shows.
  alive(marks, state) {
    const { channels } = this.model, living = Math.fround(this.model.living);
    return this.spread(marks, (cell) => !(state[cell * channels + ALPHA] <= living));
  }

  occupied(cell) {
    const { state, model: { channels } } = this;
    for (let c = 0; c < channels; c++) if (state[cell * channels + c] !== 0) return true;
    return false;
  }

  // The updates (channel, cell) of up to CELLS cells.
  network(batch) {
    const { state, senses, around, taps, model: { channels, filters } } = this;
    senses.fill(0);
    for (let n = 0; n < batch.length; n++) {
      for (let f = 0; f < taps.length; f++) {
        for (let t = 0; t < taps[f].length; t++) {
          const factor = filters[f][taps[f][t]], from = (batch[n] + around[taps[f][t]]) * channels;
          for (let c = 0, to = CELLS * f * channels + n; c < channels; c++, to += CELLS) senses[to] += factor * state[from + c];
        }
      }
    }
    const hidden = dense(this.layers[0], senses);
    for (let i = 0; i < hidden.length; i++) hidden[i] = (hidden[i] + Math.abs(hidden[i])) / 2; // ReLU with no branch
    return dense(this.layers[1], hidden);
  }

  advance() {
    const { state, next, cells, tags, model: { channels, mask, clip, max_update, by_channel, threshold } } = this;
    const key = mix(mix(this.seed ^ 0x9e3779b9) ^ mix(++this.step));
    const before = this.alive(this.before, state), everywhere = mask === "after" || mask === "none";
    // Under "both", a dead cell beside a living one is erased, but its new alpha can keep that one alive.
    const near = everywhere ? this.spread(this.near, (cell) => this.occupied(cell))
      : mask === "both" ? this.spread(this.near, (cell) => before[cell]) : before;
    const add = (cell, updates, n) => {
      const draw = mix(key ^ tags[cell]);
      for (let c = 0, at = cell * channels; c < channels; c++, at++) {
        if (by_channel && mix(draw ^ c) >= threshold) continue;
        const update = updates[CELLS * c + n];
        next[at] += max_update ? max_update * Math.tanh(update / max_update) : update;
        if (clip.length) next[at] = Math.min(Math.max(next[at], clip[2 * c]), clip[2 * c + 1]);
      }
    };
    const batch = [];
    const flush = () => {
      const updates = this.network(batch);
      for (let n = 0; n < batch.length; n++) add(batch[n], updates, n);
      batch.length = 0;
    };
    next.set(state);
    for (let i = 0; i < cells.length; i++) {
      const cell = cells[i];
      if (!(near[cell] || everywhere) || (!by_channel && mix(key ^ tags[cell]) >= threshold)) continue;
      if (!near[cell]) add(cell, this.idle, 0);
      else if (batch.push(cell) === CELLS) flush();
    }
    flush();
    if (mask === "both" || mask === "after") this.keep(this.alive(this.after, next));
    if (mask === "both" || mask === "before") this.keep(before);
    [this.state, this.next] = [next, state];
  }

  keep(marks) {
    const { next, model: { channels } } = this;
    for (let from = 0, to; (from = marks.indexOf(0, from)) >= 0; from = to) {
      to = marks.indexOf(1, from);
      if (to < 0) to = marks.length;
      next.fill(0, from * channels, to * channels);
    }
  }

  // Empty every cell within `radius` of a place.
  wound({ row, column, radius }) {
    const { channels } = this.model;
    this.cells.forEach((cell, i) => {
      if ((Math.floor(i / this.columns) - row) ** 2 + ((i % this.columns) - column) ** 2 > radius ** 2) return;
      this.state.fill(0, cell * channels, (cell + 1) * channels);
    });
  }
}

// An automaton that can go back: it keeps some earlier states, and replays from them with the same wounds.
class Organism extends Automaton {
  constructor(model, size, seed, wounds) {
    super(model, size, size, seed);
    this.wounds = wounds; // each with its step, and shared among the organisms of a player
    [this.saved, this.gap] = [new Map([[0, this.state.slice()]]), 8];
    this.suffer();
  }

  suffer() {
    for (const wound of this.wounds) if (wound.step === this.step) this.wound(wound);
  }

  // Move towards a step: back, or a jump ahead, to the nearest saved state; otherwise on by one step.
  approach(step) {
    const nearest = Math.max(...[...this.saved.keys()].filter((saved) => saved <= step));
    if (step < this.step || nearest > this.step) return this.restore(nearest);
    this.advance();
    if (this.step % this.gap === 0) this.saved.set(this.step, this.state.slice());
    if (this.saved.size > Math.max(2, HISTORY_BYTES / this.state.byteLength)) {
      this.gap *= 2;
      this.forget((saved) => saved % this.gap);
    }
    this.suffer();
  }

  restore(step) {
    this.step = step;
    this.state.set(this.saved.get(step));
    this.suffer();
  }

  forget(test) {
    for (const step of this.saved.keys()) if (test(step)) this.saved.delete(step);
  }
}

function swap(model, a, b) {
  const { channels, units, weights, first_cell, clip, timer } = model, [w1, w2] = layers(model);
  const other = (c) => (c === a ? b : c === b ? a : c);
  // For a table (…, channel, `width` numbers), where each entry comes from.
  const from = (i, width) => i + width * (other(Math.floor(i / width) % channels) - (Math.floor(i / width) % channels));
  const swapped = (table, width) => table.map((_, i) => table[from(i, width)]);
  const edited = weights.slice();
  edited.set(swapped(w1.subarray(0, -units), units));
  edited.set(swapped(w2, 1), w1.length);
  return {
    ...model, weights: edited, first_cell: swapped(first_cell, 1), clip: swapped(clip, 2),
    timer: timer && { ...timer, vector: swapped(timer.vector, 1) },
  };
}

// Mix W1's two blocks of slopes by a 2×2 matrix, and move each further filter like the picture.
function move(model, [[a, b], [c, d]]) {
  const weights = model.weights.slice(), block = model.channels * model.units;
  for (let i = block; i < 2 * block; i++) {
    const [dx, dy] = [weights[i], weights[i + block]];
    [weights[i], weights[i + block]] = [a * dx + b * dy, c * dx + d * dy];
  }
  const source = (x, y) => 3 * (b * x + d * y + 1) + a * x + c * y + 1;
  const moved = (f) => f.map((_, i) => f[source((i % 3) - 1, Math.floor(i / 3) - 1)]);
  return { ...model, weights, filters: model.filters.map((f, n) => (n < 3 ? f : moved(f))) };
}

function slow(model) {
  const first = layers(model)[0].length;
  const weights = model.weights.map((weight, i) => (i < first ? weight : weight / 2));
  return { ...model, weights, max_update: model.max_update && model.max_update / 2 };
}

// In the order of `edits.ALL`.
const EDITS = {
  "swap green and blue": (model) => swap(model, 1, 2),
  "swap red and green": (model) => swap(model, 0, 1),
  "mirror": (model) => move(model, [[-1, 0], [0, 1]]),
  "turn 90°": (model) => move(model, [[0, -1], [1, 0]]),
  "turn 180°": (model) => move(model, [[-1, 0], [0, -1]]),
  "half speed": slow,
};

const floats = (base64) => new Float32Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);

// A model as page.py writes it.
const decode = (model) => ({ ...model, weights: floats(model.weights), clip: floats(model.clip) });

// `model` with an option's runs of other weights.
function patched(model, { runs, timer }) {
  const weights = model.weights.slice();
  for (const [start, values] of runs) weights.set(floats(values), start);
  return { ...model, weights, timer: timer ?? model.timer };
}
