// Sends the chosen file in parts, each well under the server's limit on one message.
const PART = 2 ** 20;

const base64 = (blob) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(blob);
  });

function render({ model, el }) {
  el.innerHTML = `<label><span></span> <input type="file" style="color:transparent;width:8em"></label>
    <output></output> <button>Forget it</button>`;
  const [label, input, status, forget] = el.querySelectorAll("span, input, output, button");
  const say = (text) => {
    model.set("status", text);
    model.save_changes();
  };
  const show = () => {
    label.textContent = model.get("label");
    status.textContent = model.get("status");
    forget.hidden = !model.get("chosen");
  };
  model.on("change:status", show);
  model.on("change:chosen", show);
  show();
  forget.onclick = () => model.send({});
  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    input.value = ""; // or choosing the same file again would be no change
    if (file.size > model.get("max_bytes")) {
      return say(`${file.name} was not taken: it is over the limit of ${model.get("max_bytes") / PART} MiB.`);
    }
    say("Sending…");
    for (let offset = 0; offset < Math.max(file.size, 1); offset += PART) {
      model.send({ name: file.name, size: file.size, offset, part: await base64(file.slice(offset, offset + PART)) });
    }
  };
}

export default { render };
