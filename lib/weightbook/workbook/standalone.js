// Brings to life the fragments that standalone.py writes: a panel's recorded states, or an anywidget's module.
async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function sweep(box, { labels, states }) {
  const inputs = [...box.querySelectorAll(":scope > div:not([data-view]) :is(input, select)")];
  box.oninput = () => {
    const state = inputs.reduce((index, input, i) => index * labels[i].length + Number(input.value), 0);
    box.querySelector("[data-view]").innerHTML = states[state];
    inputs.forEach((input, i) => {
      input.ariaValueText = labels[i][input.value];
      if (input.nextElementSibling) input.nextElementSibling.textContent = labels[i][input.value];
    });
  };
  box.oninput();
}

// The model keeps traits and tells of their changes. Its messages go nowhere.
async function run(box, { esm, css, state }) {
  let listeners = [];
  const model = {
    get: (name) => state[name],
    set(name, value) {
      state[name] = value;
      for (const [event, listener] of listeners) if (event === `change:${name}`) listener();
    },
    on: (event, listener) => listeners.push([event, listener]),
    off: (event, listener) => (listeners = listeners.filter(([e, l]) => e !== event || l !== listener)),
    save_changes() {},
    send() {},
  };
  const module = await import(`data:text/javascript;charset=utf-8,${encodeURIComponent(esm)}`);
  const widget = typeof module.default === "function" ? await module.default() : (module.default ?? module);
  box.append(Object.assign(document.createElement("style"), { textContent: css }));
  await widget.initialize?.({ model });
  await widget.render?.({ model, el: box.firstElementChild });
}

for (const script of document.querySelectorAll(".standalone > script[type='application/gzip']")) {
  const box = script.parentElement;
  script.remove();
  unpack(script.textContent).then(async (data) => {
    await (data.esm ? run : sweep)(box, data);
    box.dataset.ready = "";
  });
}
