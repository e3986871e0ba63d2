// Plays a film in the browser, so that play never waits for the kernel.
// film = {sheet, labels, steps}: the sheet is a PNG with a row for each step and a column for each label.
function render({ model, el }) {
  el.classList.add("nca-player");
  el.innerHTML = `
    <div style="display:flex; flex-wrap:wrap; gap:8px"></div>
    <div style="display:flex; gap:8px; align-items:center; max-width:512px; margin-top:4px">
      <button style="width:5em">Play</button>
      <input type="range" min="0" aria-label="step" style="flex:1">
      <output style="width:6em"></output>
    </div>`;
  const panels = el.firstElementChild;
  const [button, slider, counter] = el.lastElementChild.children;
  let shown, timer;

  function draw() {
    const { sheet, labels, steps } = shown;
    const [width, height] = [sheet.width / labels.length, sheet.height / steps.length];
    panels.querySelectorAll("canvas").forEach((canvas, column) => {
      Object.assign(canvas, { width, height });
      const corner = [column * width, slider.value * height];
      canvas.getContext("2d").drawImage(sheet, ...corner, width, height, 0, 0, width, height);
    });
    counter.textContent = `step ${steps[slider.value]}`;
  }

  function pause() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }

  function play() {
    if (slider.value === slider.max) slider.value = 0;
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.stepUp();
      draw();
      if (slider.value === slider.max) pause();
    }, 60);
  }

  function load() {
    const film = model.get("film");
    const sheet = new Image();
    sheet.onload = () => {
      if (film !== model.get("film")) return; // a newer one is on its way
      panels.replaceChildren(...film.labels.map(panel));
      slider.max = film.steps.length - 1;
      if (!shown) slider.value = slider.max;
      shown = { ...film, sheet };
      draw();
    };
    sheet.src = film.sheet;
  }

  function panel(label) {
    const box = document.createElement("div");
    const canvas = document.createElement("canvas");
    canvas.style.cssText = "display:block; width:250px; image-rendering:pixelated; border:1px solid #ccc";
    box.append(label, canvas);
    return box;
  }

  button.onclick = () => (timer ? pause() : play());
  slider.oninput = () => (pause(), draw());
  model.on("change:film", load);
  load();
  return pause;
}

export default { render };
