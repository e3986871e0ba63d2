// The controls and pictures of a scene that page.py wrote. Everything runs in the page, on automaton.js.
const SPEEDS = { "15/s": 15, "60/s": 60, "240/s": 240, "max": Infinity }; // steps a second
const FRAME_MS = 30; // of simulation, between two pictures
const MAX_STEP = 2 ** 20;
const BRUSH = 1 / 14; // a wound's radius, as a share of the grid
const CUT = 0.25; // of the body
const DIVERGING = [[0, 0, 255], [255, 255, 255], [255, 0, 0]];
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const LEGENDS = {
  picture: "Drag or tap on a picture to wound it. The arrow keys step.",
  timer: "Each cell's timer: purple is newborn, blue is due, and yellow has run out or is no timer.",
  channel: "Blue is below zero and red is above, each picture on its own scale.",
};
const MARKUP = `<div class="player" tabindex="-1">
  <div class="choices"></div>
  <div class="panels"></div>
  <div class="row track">
    <button class="play">Play</button>
    <input type="range" aria-label="time" min="0" max="1" step="any">
    <label>step&nbsp;<input type="number" aria-label="step" min="0" max="${MAX_STEP}"></label>
  </div>
  <div class="row">
    <button title="Back to the first cell, with no wounds">Restart</button>
    <button title="Cut off a quarter of the body">Cut</button>
    <select aria-label="speed" title="Steps a second"></select>
    <select aria-label="view"></select>
    <select aria-label="apply an edit" title="Edit the last organism's weights, and grow it again"></select>
  </div>
  <small class="legend"></small>
  <div class="notes"></div>
</div>`;

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

function append(parent, markup) {
  parent.insertAdjacentHTML("beforeend", markup);
  return parent.lastElementChild;
}

function shade(stops, share) {
  const place = clamp(share || 0, 0, 1) * (stops.length - 1), low = Math.min(Math.floor(place), stops.length - 2);
  return stops[low].map((level, c) => level + (place - low) * (stops[low + 1][c] - level));
}

// Draw "picture", "timer" or a channel's number. Returns what a reader should know of it.
function paint(canvas, organism, view, timer) {
  const { state, cells, columns, rows, model: { channels, living } } = organism;
  const image = new ImageData(columns, rows), pixels = image.data.fill(255), channel = Number(view);
  let top = 0, squares = 0, count = 0;
  for (const cell of cells) {
    top = Math.max(top, state[cell * channels + ALPHA]);
    const value = channel >= 0 && state[cell * channels + channel];
    if (value) [squares, count] = [squares + value ** 2, count + 1];
  }
  // Two to four times the root mean square, so that a few cells do not set the scale, and it seldom moves.
  const reach = 2 ** Math.ceil(Math.log2(2 * Math.sqrt(squares / count) || 1));
  cells.forEach((cell, i) => {
    const at = cell * channels;
    if (view === "picture") {
      const white = 1 - clamp(state[at + ALPHA] || 0, 0, 1);
      for (let c = 0; c < ALPHA; c++) pixels[4 * i + c] = 255 * (white + (state[at + c] || 0));
    } else if (!organism.occupied(cell)) {
      return;
    } else if (view === "timer") {
      const q = timer?.vector.reduce((sum, factor, c) => sum + factor * state[at + c], 0);
      pixels.set(shade(VIRIDIS, timer ? (Math.log10(Math.abs(q) / timer.threshold) + 2) / 5 : 1), 4 * i);
    } else {
      pixels.set(shade(DIVERGING, 0.5 + (0.5 * state[at + channel]) / reach), 4 * i);
    }
  });
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  if (!Number.isFinite(top)) return "non-finite";
  return top <= Math.fround(living) ? "extinct" : channel >= 0 ? `±${Number(reach.toPrecision(3))}` : "";
}

// A disc so large that its edge is a straight cut, which takes CUT of the body from the side at `angle`.
function cut({ cells, columns, state, model: { channels, living } }, angle) {
  const [down, across, far] = [Math.sin(angle), Math.cos(angle), 1e4];
  const body = [...cells.keys()].filter((i) => state[cells[i] * channels + ALPHA] > living);
  const [row, column] = [far * down, far * across];
  const distances = body.map((i) => Math.hypot(Math.floor(i / columns) - row, (i % columns) - column));
  return { row, column, radius: distances.sort((a, b) => a - b)[Math.floor(CUT * body.length)] ?? 0 };
}

// A slider or a menu of a choice's options. Returns a function that gives the option chosen.
function chooser(parent, { name, options, first, slider }, changed) {
  const row = append(parent, `<div class="row track"><span></span></div>`);
  row.firstChild.textContent = name;
  const input = append(row, slider ? `<input type="range" min="0" max="${options.length - 1}">` : "<select></select>");
  if (!slider) options.forEach(({ label }, i) => input.add(new Option(label, i)));
  Object.assign(input, { ariaLabel: name, value: first });
  const readout = slider ? append(row, "<output></output>") : {};
  const show = () => (readout.textContent = input.ariaValueText = options[input.value].label);
  input.oninput = () => (show(), changed());
  for (const [text, word, by] of [["‹", "previous", -1], ["›", "next", 1]]) {
    Object.assign(append(row, `<button>${text}</button>`), { ariaLabel: `${word} ${name}` }).onclick = () => {
      input.value = clamp(Number(input.value) + by, 0, options.length - 1);
      input.oninput();
    };
  }
  show();
  return () => options[input.value];
}

function mount(host, scene) {
  const root = host.attachShadow({ mode: "open" }), { size, seed } = scene;
  root.innerHTML = `<style>${scene.style}</style>${MARKUP}`;
  const [player, choices, figures, legend, notes] = root.querySelectorAll(".player, .choices, .panels, .legend, .notes");
  const [play, time, counter, restart, knife, speed, view, edit] = root.querySelectorAll("button, input, select");
  const wounds = [], edits = []; // edits go to the last panel, and wounds to all
  let { last, step } = scene, playing = false, visible = false, frame = 0, due = 0, clock = 0, cuts = 0;

  const panels = scene.models.map((model) => {
    const figure = append(figures, `<figure><figcaption><b></b> <small></small></figcaption>
      <div class="picture"><canvas width="${size}" height="${size}" role="img"></canvas><output></output></div></figure>`);
    const [title, subtitle, canvas, status] = figure.querySelectorAll("b, small, canvas, output");
    return { model: decode(model), title, subtitle, canvas, status };
  });
  const chosen = scene.choices.map((choice) => chooser(choices, choice, () => regrow(panels.at(-1))));
  const lagging = () => panels.filter(({ organism }) => organism.step !== step);

  function regrow(panel) {
    const [options, applied] = panel === panels.at(-1) ? [chosen.map((get) => get()), edits] : [[], []];
    const model = applied.reduce((m, name) => EDITS[name](m), options.reduce(patched, panel.model));
    panel.organism = new Organism(model, size, seed, wounds);
    panel.title.textContent = options.map(({ title }) => title).join(", ") || model.name;
    panel.subtitle.textContent = applied.map((name) => `+ ${name}`).join(" ");
    panel.canvas.ariaLabel = `A cellular automaton: ${panel.title.textContent}`;
    notes.innerHTML = options.map(({ note }) => note).join("");
    notes.hidden = !notes.innerHTML;
    wake();
  }

  function draw() {
    for (const { organism, canvas, status } of panels) {
      const remark = paint(canvas, organism, view.value, organism.model.timer);
      status.textContent = organism.step === step ? remark : `growing: step ${organism.step}`;
      status.hidden = !status.textContent;
    }
    play.textContent = playing ? "Pause" : "Play";
    time.value = Math.sqrt(step / last); // growth is early, so it gets more of the track
    time.ariaValueText = `step ${step}`;
    if (root.activeElement !== counter) counter.value = step;
    legend.textContent = LEGENDS[view.value] ?? LEGENDS.channel;
    host.ariaBusy = lagging().length > 0;
  }

  function tick() {
    const now = performance.now();
    const rate = SPEEDS[speed.value];
    due = playing ? Math.min(due + (rate * (now - clock + 1e-3)) / 1000, Math.max(1, rate / 4)) : 0;
    [frame, clock] = [0, now];
    while (performance.now() < now + FRAME_MS) {
      if (!lagging().length) {
        if (!playing || due < 1 || !(playing = step < last)) break;
        [step, due] = [step + 1, due - 1];
      }
      for (const { organism } of lagging()) organism.approach(step);
    }
    draw();
    if (playing || lagging().length) wake();
  }

  // Nothing runs while the player is out of sight, or gone from the page.
  function wake() {
    host.ariaBusy = true;
    if (visible) frame ||= requestAnimationFrame(tick);
  }

  function seek(to, thenPlay = false) {
    if (thenPlay && !playing) clock = performance.now();
    [step, playing] = [clamp(Math.round(to) || 0, 0, MAX_STEP), thenPlay];
    while (last < step + thenPlay && last < MAX_STEP) last *= 2;
    wake();
  }

  // A wound is made at the step on show, and replaces whatever came after it.
  function injure(wound) {
    step = Math.min(...panels.map(({ organism }) => organism.step), step);
    wounds.splice(0, Infinity, ...wounds.filter((old) => old.step <= step), { ...wound, step });
    for (const { organism } of panels) {
      organism.forget((saved) => saved > step);
      if (organism.step === step) organism.wound(wound);
      else organism.approach(step); // it was ahead, and goes back
    }
    wake();
  }

  for (const { canvas } of panels) {
    let from = null, stroke = false;
    const touch = (to) => {
      const { left, top, width } = canvas.getBoundingClientRect(), scale = size / width;
      const length = Math.hypot(to.x - from.x, to.y - from.y) * scale, count = Math.ceil(length / 2) || 1;
      for (let i = stroke ? 1 : 0; i <= count; i++) {
        const [x, y] = ["x", "y"].map((axis) => from[axis] + ((to[axis] - from[axis]) * i) / count);
        injure({ row: (y - top) * scale - 0.5, column: (x - left) * scale - 0.5, radius: BRUSH * size });
      }
      [from, stroke] = [to, true];
    };
    // A finger that moves up or down is scrolling the page, so it wounds only when it moves across or lifts.
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      [from, stroke] = [event, false];
      canvas.setPointerCapture(event.pointerId);
      if (event.pointerType !== "touch") touch(event);
    };
    canvas.onpointermove = (event) => {
      if (from && (stroke || Math.abs(event.x - from.x) > Math.abs(event.y - from.y) + 4)) touch(event);
    };
    canvas.onpointerup = (event) => {
      if (from) touch(event), seek(step, true);
      from = null;
    };
    canvas.onpointercancel = () => (from = null);
  }

  play.onclick = () => seek(step, !playing);
  time.oninput = () => seek(time.value ** 2 * last);
  counter.onfocus = () => seek(step);
  counter.onchange = () => (seek(counter.value), (counter.value = step));
  knife.onclick = () => (injure(cut(panels.at(-1).organism, 2.4 * cuts++)), seek(step, true));
  restart.onclick = () => {
    wounds.length = 0;
    panels.forEach(regrow);
    seek(0, true);
  };
  view.onchange = speed.onchange = wake;
  edit.onchange = () => {
    if (edit.value in EDITS) edits.push(edit.value);
    else edits.length = 0;
    edit.selectedIndex = 0;
    regrow(panels.at(-1));
  };
  player.onkeydown = (event) => {
    const { target, key, shiftKey, altKey, ctrlKey, metaKey } = event;
    const own = target !== time && target.matches("select, input"); // these have their own use for the keys
    const by = { ArrowLeft: -1, ArrowRight: 1, ...(target === time && { ArrowDown: -1, ArrowUp: 1 }) }[key];
    if (own || !by || altKey || ctrlKey || metaKey) return;
    event.preventDefault();
    seek(step + by * (shiftKey ? 16 : 1));
  };

  const timed = [...scene.models, ...scene.choices.flatMap(({ options }) => options)].some(({ timer }) => timer);
  const channels = Math.min(...scene.models.map((model) => model.channels));
  for (const name of Object.keys(SPEEDS)) speed.add(new Option(name, name, false, SPEEDS[name] === 60));
  for (const name of timed ? ["picture", "timer"] : ["picture"]) view.add(new Option(name));
  for (let c = 0; c < channels; c++) view.add(new Option(["red", "green", "blue", "alpha"][c] ?? `hidden ${c}`, c));
  for (const name of ["edit…", ...Object.keys(EDITS), "undo the edits"]) edit.add(new Option(name));
  edit.options[0].hidden = true;
  choices.hidden = !chosen.length;
  player.style.maxWidth = `${clamp(320 * panels.length, 460, 900)}px`;
  panels.forEach(regrow);
  if (scene.autoplay && !matchMedia("(prefers-reduced-motion: reduce)").matches) seek(0, true);
  draw();
  new IntersectionObserver((entries) => {
    [visible, clock] = [entries.at(-1).isIntersecting, performance.now()];
    if (visible) wake();
  }).observe(host);
}

for (const host of document.querySelectorAll(".nca-player")) {
  const scene = host.querySelector("script[type='application/json']");
  if (scene && !host.shadowRoot) mount(host, JSON.parse(scene.textContent));
}
