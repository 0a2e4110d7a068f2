// Text from the server includes the user's lines and file names, so it is only ever assigned to `textContent`.
const getElement = id => document.getElementById(id);
const formatNumber = value => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
let state = null, image = null, errorMap = null, displayRange = null, peakSignal = null, commandError = "";
let pendingCommandCount = 0, isConnected = false;
let renderedMessage = null; // an equal message needs no rendering, which keeps an idle page from using a core
let isStateCurrent = false; // a state that was requested while a command was pending may not reflect that command

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // preserves a text selection
}
const setTextById = (id, text) => setText(getElement(id), text);

async function postCommand(command, argument) {
  pendingCommandCount++;
  isStateCurrent = false;
  try {
    const response = await fetch(`/${command}/${encodeURIComponent(argument)}`, { method: "POST" });
    commandError = response.ok ? "" : await response.text();
  } catch {
    commandError = "";
  }
  pendingCommandCount--;
  renderedMessage = null;
}

function downloadBlob(blob, filename) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: filename });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// The pixels are the last bytes of the .npy file, so saving `file` gives exactly the displayed frame.
function decodeImage(payload) {
  const text = atob(payload.npy), file = new Uint8Array(text.length), [height, width] = payload.shape;
  for (let index = 0; index < text.length; index++) file[index] = text.charCodeAt(index);
  return { ...payload, file, pixels: new Float64Array(file.buffer, file.length - 8 * height * width) };
}

// `mapColour(value, rgba, offset)` writes the four bytes of one pixel.
function paintCanvas(id, { shape: [height, width], pixels }, mapColour) {
  const rgba = new ImageData(width, height).data;
  pixels.forEach((value, index) => mapColour(value, rgba, 4 * index));
  Object.assign(getElement(id), { width, height }).getContext("2d").putImageData(new ImageData(rgba, width), 0, 0);
}

function drawImage() {
  if (!image) return;
  const [low, high] = displayRange, middle = (low + high) / 2;
  const midGrey = 127.5 * (1 + Number(getElement("brightness").value));
  // The minimum range keeps the contrast stretch from amplifying the rounding errors of a uniform scene.
  const gain = 255 * 2 ** getElement("contrast").value / (Math.max(high - low, 1e-4 * Math.abs(middle)) || 1);
  paintCanvas("image", image, (value, rgba, offset) => {
    rgba[offset] = rgba[offset + 1] = rgba[offset + 2] = midGrey + gain * (value - middle);
    rgba[offset + 3] = 255;
  });
}

function updateImage(payload) {
  image = decodeImage(payload);
  // Small changes of range are smoothed exponentially, which keeps the brightness steady; large ones apply at once.
  const target = [payload.low, payload.high];
  const isNear = (limit, index) => Math.abs(limit - target[index]) < (target[1] - target[0]) / 4;
  const smoothLimit = (limit, index) => limit + 0.2 * (target[index] - limit);
  displayRange = displayRange?.every(isNear) ? displayRange.map(smoothLimit) : target;
  getElement("snapshot").disabled = getElement("values").disabled = false;
  drawImage();
}

function updateErrorMap(payload) {
  errorMap = decodeImage(payload);
  paintCanvas("errorMap", errorMap, (value, rgba, offset) => {
    const level = 3 * value / (errorMap.high || 1); // the "hot" colour map: black, red, yellow, white
    for (const channel of [0, 1, 2]) rgba[offset + channel] = 255 * (level - channel);
    rgba[offset + 3] = 255;
  });
  setTextById("errorCaption", `Expected error of frame ${errorMap.frame}: black is 0, white ${formatNumber(errorMap.high)}`);
}

function drawReadings() {
  const context = getElement("plot").getContext("2d"), { width, height } = context.canvas;
  const lastFrame = image?.values ?? [];
  const partialFrame = state.is_paused || state.frames_per_second > 2 ? [] : state.partial_frame;
  const recorded = [...lastFrame, ...partialFrame].filter(value => value !== null); // null is a missing reading
  const low = Math.min(...recorded), span = Math.max(...recorded) - low || 1;
  const pointCount = Math.ceil(state.frame_length / Math.ceil(state.frame_length / 512));
  context.reset();
  context.lineWidth = 2;
  for (const [values, colour] of [[lastFrame, partialFrame.length ? "#345" : "#6cf"], [partialFrame, "#6cf"]]) {
    context.beginPath();
    values.forEach((value, index) => value !== null && context.lineTo(4 + (width - 8) * index / pointCount, (height - 8) * (1 - (value - low) / span) + 4));
    context.strokeStyle = colour;
    context.stroke();
  }
}

function formatRate() {
  const frameRate = state.frames_per_second || state.readings_per_second / state.frame_length;
  if (state.has_ended) return "The input has ended";
  if (!state.reading_count) return "Waiting for readings";
  if (state.stall_seconds) return `No readings for ${state.stall_seconds} s`;
  if (!frameRate) return "Receiving readings";
  return frameRate >= 1 ? `${frameRate.toFixed(1)} frames/s` : `One frame every ${formatNumber(1 / frameRate)} s`;
}

function renderSignal(signal) {
  if (peakSignal?.calibration !== signal.calibration || signal.level > peakSignal.level) peakSignal = signal;
  const { level } = signal, peak = peakSignal.level;
  // With an unknown dark level, every level may be negative. The meter must still fall with the light.
  getElement("signal").value = (peak < 0 ? peak / level : Math.max(level, 0) / peak) || 0;
  setTextById("level", `${level.toPrecision(4)} (peak ${peak.toPrecision(4)})`);
}

function renderAlert(alert) {
  getElement("alert").hidden = !alert;
  setTextById("alertTitle", alert?.title ?? "");
  setTextById("alertAdvice", alert?.advice ?? "");
}

// Only the controls that send a command depend on the server.
function updateDisabledControls() {
  for (const id of ["method", "errorMapEnabled", "pause"]) getElement(id).disabled = !isConnected;
  getElement("record").disabled = !isConnected || state.has_ended;
  for (const button of document.querySelectorAll("#findings button, #applied button")) {
    button.disabled = !isConnected || button.ariaBusy === "true";
  }
}

function renderInputStatus() {
  const isActive = !state.has_ended && !state.stall_seconds, isFast = isActive && state.frames_per_second > 5;
  setTextById("rate", formatRate());
  setTextById("detail", [
    isActive && state.readings_per_second && `${formatNumber(state.readings_per_second)} readings/s`,
    isActive && state.latency_ms && `latency ${state.latency_ms.toFixed(1)} ms`,
  ].filter(Boolean).join(", "));
  getElement("progress").value = isFast ? 1 : state.pending_count / state.frame_length;
  setTextById("pending", isFast ? `${state.frame_length} readings per frame` : `${state.pending_count} of ${state.frame_length} readings`);
  if (state.signal) renderSignal(state.signal);
  renderAlert(state.alert);
  setTextById("notices", [
    state.buffering_reason && `The first lines are being buffered: ${state.buffering_reason}.`,
    state.malformed_line_count && `${state.malformed_line_count} malformed line(s). The last: ${state.last_malformed_line}`,
    state.slip_count && `Readings were lost or added ${state.slip_count} time(s), and the frames were resynchronized.`,
    state.restart_count && `The file was rewritten ${state.restart_count} time(s), and read from its start.`,
    state.dropped_count && `${state.dropped_count} frames skipped, to keep up.`,
  ].filter(Boolean).join("\n"));
  drawReadings();
}

function renderControls() {
  if (getElement("method").length !== state.methods.length) {
    getElement("method").replaceChildren(...state.methods.map(name => new Option(name, name)));
  }
  if (isStateCurrent) {
    if (getElement("method").value !== state.method) getElement("method").value = state.method;
    getElement("errorMapEnabled").checked = state.is_error_map_enabled;
  }
  getElement("errorBox").hidden = !state.is_error_map_enabled;
  setTextById("pause", state.is_paused ? "Resume" : "Pause");
  setTextById("record", state.recording ? "Stop recording" : "Record");
  getElement("record").classList.toggle("on", Boolean(state.recording));
  const { path, count } = state.recording ?? {};
  setTextById("file", path ? `${path}: ${count ? `${count} readings` : "waiting for the first pattern"}` : state.recording_summary);
  setTextById("failures", [commandError, ...state.failures].filter(Boolean).join("\n"));
}

async function runRowCommand(button, command, kind) {
  Object.assign(button, { ariaBusy: "true", disabled: true, textContent: command === "apply" ? "Applying…" : "Undoing…" });
  await postCommand(command, kind);
  button.ariaBusy = "false";
}

// Rows are updated in place, so that a button is not replaced during a click.
function renderRows(id, command, rows) {
  const container = getElement(id);
  for (const row of [...container.children]) if (!rows.some(({ kind }) => kind === row.dataset.kind)) row.remove();
  for (const { kind, text, label } of rows) {
    let row = [...container.children].find(child => child.dataset.kind === kind);
    if (!row) {
      row = container.appendChild(Object.assign(document.createElement("div"), { className: "row" }));
      row.dataset.kind = kind;
      row.append(document.createElement("p"), document.createElement("button"));
      row.lastChild.onclick = event => runRowCommand(event.target, command, kind);
    }
    setText(row.firstChild, text);
    if (row.lastChild.ariaBusy !== "true") setText(row.lastChild, label);
    row.lastChild.hidden = !label;
  }
}

function renderState(newState) {
  state = newState;
  isConnected = true;
  if (state.image) updateImage(state.image);
  if (state.error) updateErrorMap(state.error);
  if (image) setTextById("caption", `Frame ${image.frame}${state.is_paused ? ", paused" : ""}: values from ${formatNumber(image.low)} to ${formatNumber(image.high)}`);
  renderInputStatus();
  renderControls();
  renderRows("findings", "apply", state.findings.map(({ kind, message, fix }) => (
    { kind, text: `${kind}: ${message}`, label: fix && `Apply ${fix}` }
  )));
  renderRows("applied", "undo", state.applied.map(({ kind, fix }) => ({ kind, text: `Applied ${fix}`, label: "Undo" })));
  updateDisabledControls();
}

function connectSocket() {
  const socket = new WebSocket(`ws://${location.host}/watch`);
  let hasImage = false; // per connection, since serial numbers restart with each server process
  function requestState() {
    isStateCurrent = !pendingCommandCount;
    if (socket.readyState === WebSocket.OPEN) socket.send(hasImage ? `${image?.serial} ${errorMap?.serial}` : "");
  }
  socket.onopen = requestState;
  socket.onmessage = message => {
    const isIdle = message.data === renderedMessage;
    setTimeout(requestState, isIdle ? 100 : 33);
    if (isIdle) return;
    renderedMessage = isStateCurrent ? message.data : null;
    renderState(JSON.parse(message.data));
    hasImage ||= Boolean(state.image);
  };
  socket.onclose = () => {
    setTextById("rate", "singlepixel live has stopped");
    setTextById("detail", image ? "The last image can still be saved." : "");
    const isCauseShown = state?.has_ended && (!image || state.failures.length);
    if (!isCauseShown) renderAlert({ title: "singlepixel live has stopped", advice: "Start it again, and this page will reconnect." });
    isConnected = false;
    peakSignal = renderedMessage = null;
    updateDisabledControls();
    setTimeout(connectSocket, 1000);
  };
}

getElement("method").onchange = event => postCommand("method", event.target.value);
getElement("errorMapEnabled").onchange = event => postCommand("error", event.target.checked ? "start" : "stop");
getElement("pause").onclick = () => postCommand("pause", state?.is_paused ? "stop" : "start");
getElement("record").onclick = () => postCommand("recording", state?.recording ? "stop" : "start");
for (const slider of ["contrast", "brightness"].map(getElement)) {
  slider.value = sessionStorage.getItem(slider.id) ?? slider.defaultValue; // survives a reload
  slider.oninput = () => {
    sessionStorage.setItem(slider.id, slider.value);
    drawImage();
  };
}
getElement("values").onclick = () => downloadBlob(new Blob([image.file]), `frame-${image.frame}.npy`);
getElement("snapshot").onclick = () => {
  const filename = `frame-${image.frame}.png`;
  getElement("image").toBlob(blob => downloadBlob(blob, filename));
};
connectSocket();
