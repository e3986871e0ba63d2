// The page of LiveWorld. One request is in flight at a time, and only while few frames wait to be drawn,
// so play cannot outrun drawing.
const BATCH = 10; // frames to a request in play: a message costs far more than a frame
const SIZE = 480;
const COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#666666"];

function add(parent, tag, properties = {}, style = "") {
  const element = Object.assign(parent.appendChild(document.createElement(tag)), properties);
  element.style.cssText = style;
  return element;
}

function bytes(text) {
  const letters = atob(text), result = new Uint8Array(letters.length);
  for (let i = 0; i < letters.length; i++) result[i] = letters.charCodeAt(i); // far faster than Uint8Array.from
  return result;
}

// Small canvases that change every frame are cheaper in memory than on a GPU, above all an emulated one.
const penOf = (canvas) => canvas.getContext("2d", { willReadFrequently: true, alpha: false });
const short = (x) => (Number.isInteger(x) ? x.toLocaleString("en") : x.toPrecision(3));

function drawMap(canvas, frame, organisms) {
  const { side } = frame, cell = SIZE / side, pen = penOf(canvas);
  const rgb = bytes(frame.land), image = new ImageData(side, side);
  for (let i = 0; i < 4 * side * side; i++) image.data[i] = i % 4 === 3 ? 255 : rgb[i - (i >> 2)];
  const land = new OffscreenCanvas(side, side);
  penOf(land).putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(land, 0, 0, SIZE, SIZE);
  pen.fillStyle = "black";
  for (let i = 0; i < organisms.length; i += 3) {
    pen.fillRect((organisms[i] + 0.15) * cell, (organisms[i + 1] + 0.15) * cell, 0.7 * cell, 0.7 * cell);
  }
  if (!frame.inspection) return;
  const [x, y] = frame.inspection.place;
  Object.assign(pen, { strokeStyle: "#D55E00", lineWidth: 3 });
  pen.beginPath();
  pen.arc((x + 0.5) * cell, (y + 0.5) * cell, cell / 2 + 7, 0, 2 * Math.PI);
  pen.stroke();
}

function drawChart(canvas, title, lines, history) {
  const pen = penOf(canvas), { width, height } = canvas, left = 52, top = 34, bottom = height - 16;
  const level = (row, [, name, from, to]) => (row[name] - from) / (to - from || 1);
  const values = lines.flatMap((line) => history.filter((row) => row[line[1]] !== null).map((row) => level(row, line)));
  const low = Math.min(0, ...values), high = Math.max(1e-9, ...values);
  const first = history[0].tick, last = history.at(-1).tick;
  Object.assign(pen, { fillStyle: "white", font: "11px sans-serif", textAlign: "left", lineWidth: 1.5 });
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = "black";
  pen.fillText(title, left, 12);
  pen.fillText(short(high), 3, top + 6);
  pen.fillText(short(low), 3, bottom);
  pen.fillText(`ticks ${short(first)} to ${short(last)}`, left, height - 3);
  if (first === last) pen.fillText("Press Play to draw this.", left, (top + bottom) / 2 + 4);
  let at = left;
  lines.forEach((line, number) => {
    const [label, name] = line;
    pen.fillStyle = pen.strokeStyle = COLOURS[number % COLOURS.length];
    pen.fillText(label, at, 26);
    at += pen.measureText(label).width + 8;
    pen.beginPath();
    for (const row of history.filter((row) => row[name] !== null)) {
      const x = left + ((width - left - 4) * (row.tick - first)) / Math.max(1, last - first);
      pen.lineTo(x, bottom - ((bottom - top) * (level(row, line) - low)) / (high - low));
    }
    pen.stroke();
  });
}

// `inspection` is the last one that came for the selected organism, so that its panel outlives it.
function drawPanel(panel, { selected, inspection: alive }, inspection) {
  panel.replaceChildren();
  const fate = alive ? "" : ` has died.${inspection ? ` Last seen at tick ${short(inspection.tick)}:` : ""}`;
  add(panel, "b", { textContent: selected === null ? "Click an organism." : `Organism ${selected}${fate}` });
  if (!inspection) return;
  const outputs = inspection.outputs.map(([name, full, bare, flipped]) => [
    name, full.toFixed(5), bare.toFixed(5), flipped ? "flipped" : "",
  ]);
  for (const rows of [inspection.facts, [["output", "with acquired", "without", ""], ...outputs]]) {
    const table = add(panel, "table", {}, "width:100%;margin-top:8px;font-variant-numeric:tabular-nums");
    for (const row of rows) {
      const line = table.insertRow();
      row.forEach((textContent, i) => add(line, "td", { textContent }, i ? "text-align:right" : ""));
    }
  }
}

// Where there is no kernel, answers the page's requests from a recording of every tick, in a loop.
function replay({ frames, on_fruit, charts }, receive) {
  let at = 0;
  const ahead = (ticks) => frames[(at = (at + ticks) % frames.length)];
  return ({ view, ticks, frames: length, rewind, seek, shown }) => {
    if (rewind) at = Math.max(0, shown - frames[0].census.tick);
    if (seek) at = Math.max(0, on_fruit.indexOf(true, at + 1));
    setTimeout(receive, 0, { view, charts, frames: Array.from({ length }, () => ahead(ticks)) });
  };
}

function render({ model, el }) {
  const recording = model.get("recording");
  const send = recording ? replay(recording, receive) : (request) => model.send(request);
  const row = "display:flex;flex-wrap:wrap;gap:10px;align-items:flex-start;margin-bottom:6px";
  const root = add(el, "div", { className: "live-world" }, "font:13px sans-serif");
  const [controls, middle] = [add(root, "div", {}, row), add(root, "div", {}, row)];
  const legend = add(root, "div", {}, "margin-bottom:6px"), below = add(root, "div", {}, row);
  const play = add(controls, "button", { textContent: "Play" }, "width:60px");
  const step = add(controls, "button", { textContent: "Step" }, "width:60px");
  const seek = add(controls, "button", {
    textContent: "Next fruit", title: "Run until the selected organism stands on a ripe fruit", disabled: true,
  });
  const speed = add(controls, "select", { ariaLabel: "Speed" });
  for (const n of recording ? [1, 5] : [1, 5, 20, 100]) speed.add(new Option(`${n} tick${n > 1 ? "s" : ""} a frame`, n));
  const status = add(controls, "span", { className: "status", textContent: "Waiting for the kernel…" });
  const map = add(middle, "canvas", { width: SIZE, height: SIZE }, "cursor:crosshair;max-width:100%");
  const panel = add(middle, "div", { className: "panel" }, "width:310px");

  let view = Math.random(); // several views of one widget each hear every reply
  const queue = []; // frames that have come and are not yet drawn
  let playing = false, waiting = false, owed = 0, seeking = false, selected = null, frame, organisms = [];
  let charts, history = [], gap = 1, detailsDue = 0, lastSeen = null, drawing = false;

  function request(rewind = false) {
    const ticks = playing ? Number(speed.value) : Math.min(owed, 100);
    const frames = playing ? Math.min(BATCH, Math.ceil(100 / ticks)) : 1;
    if (waiting || queue.length > (playing ? frames : 0)) return;
    send({ view, ticks, frames, selected, playing, rewind, seek: seeking, shown: frame?.census.tick ?? 0 });
    [waiting, seeking, owed] = [true, false, playing ? 0 : owed - ticks];
  }

  // Whatever the reader does, they do to the frame on show. In play, drop those that were made ahead of it.
  function act(thenPlay) {
    const rewind = playing;
    if (rewind) [view, waiting, queue.length] = [Math.random(), false, 0];
    playing = thenPlay;
    play.textContent = playing ? "Pause" : "Play";
    request(rewind);
  }

  function drawDetails() {
    detailsDue = performance.now() + 250; // in play, no faster than they can be read
    legend.textContent = frame.legend;
    seek.disabled = !frame.inspection;
    drawPanel(panel, frame, lastSeen?.id === frame.selected ? lastSeen : null);
    for (const chart of charts) drawChart(...chart, history);
  }

  function receive(reply) {
    if (reply.view !== view) return;
    waiting = false;
    charts ??= Object.entries(reply.charts).map((chart) => [add(below, "canvas", { width: 260, height: 130 }), ...chart]);
    queue.push(...reply.frames);
    if (!drawing) drawing = requestAnimationFrame(draw);
  }

  function draw() {
    drawing = queue.length > 1 && requestAnimationFrame(draw);
    if (!queue.length) return;
    frame = queue.shift();
    if (recording) selected = frame.selected;
    organisms = new Uint32Array(bytes(frame.organisms).buffer);
    lastSeen = frame.inspection ?? lastSeen;
    const { tick, population, generation } = frame.census;
    if (!history.length || tick >= history.at(-1).tick + gap) history.push(frame.census);
    if (history.length > 400) [history, gap] = [history.filter((_, i) => i % 2 === 0), (tick - history[0].tick) / 200];
    const life = population ? `${short(population)} alive, generation ${generation.toFixed(1)}` : "extinct";
    status.textContent = `Tick ${short(tick)}: ${life}`;
    if (!population && playing) act(false);
    drawMap(map, frame, organisms);
    if (!playing || performance.now() > detailsDue) drawDetails();
    if (playing || owed || seeking || selected !== frame.selected) request();
  }

  play.onclick = () => act(!playing);
  step.onclick = () => {
    owed++;
    act(false);
  };
  seek.onclick = () => {
    seeking = true;
    act(false);
  };
  map.onclick = ({ offsetX, offsetY }) => {
    if (!frame || recording) return;
    const [x, y] = [offsetX, offsetY].map((pixel) => (pixel / map.clientWidth) * frame.side - 0.5);
    let nearest = Infinity;
    for (let i = 0; i < organisms.length; i += 3) {
      const distance = Math.hypot(organisms[i] - x, organisms[i + 1] - y);
      if (distance < nearest) [nearest, selected] = [distance, organisms[i + 2]];
    }
    act(playing);
  };
  model.on("msg:custom", receive);
  request();
  return () => {
    playing = false;
    model.off("msg:custom", receive);
  };
}

export default { render };
