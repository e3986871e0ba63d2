// Sends the chosen file in parts, each well under the server's limit on one message.
const PART = 2 ** 20;

const base64 = (blob) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(blob);
  });

function render({ model, el }) {
  el.innerHTML = `<label><span></span> <input type="file"></label> <output></output>`;
  const [label, input, status] = el.querySelectorAll("span, input, output");
  label.textContent = model.get("label");
  model.on("change:status", () => (status.textContent = model.get("status")));
  input.onchange = async () => {
    const [file] = input.files;
    if (!file) return;
    const tooLarge = file.size > model.get("most_bytes");
    model.set("status", tooLarge ? `That is over the limit of ${model.get("most_bytes") / PART} MiB.` : "Sending…");
    model.save_changes();
    for (let offset = 0; !tooLarge && offset < Math.max(file.size, 1); offset += PART) {
      model.send({ name: file.name, size: file.size, offset, part: await base64(file.slice(offset, offset + PART)) });
    }
  };
}

export default { render };
