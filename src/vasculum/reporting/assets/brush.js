// Turns a drag in the viewport into a brush stroke.

const { getElement } = vasculum.dom;
const { toPoint } = vasculum.viewport;
const { map } = vasculum.viewer.viewport;

const sizeInput = getElement("brush-size");
const cursor = new L.Circle([0, 0], { radius: 1, color: "#fff", weight: 1, fill: false, interactive: false });
let brush = null; // { color, onStroke } while a brush is the tool
let stroke = null;

function setSize(diameter) {
  sizeInput.value = diameter;
  getElement("brush-label").value = `${sizeInput.value} px`;
  cursor.setRadius(sizeInput.valueAsNumber / 2);
}

function cancelStroke() {
  stroke?.remove();
  stroke = null;
}

function startStroke(event) {
  cancelStroke();
  if (!brush || !event.isPrimary || event.button) return; // a second finger starts a pinch instead
  const position = map.mouseEventToLatLng(event);
  const style = { color: brush.color, weight: sizeInput.valueAsNumber * 2 ** map.getZoom(), opacity: 0.8, interactive: false };
  stroke = new L.Polyline([position, position], style).addTo(map);
  map.getContainer().setPointerCapture(event.pointerId);
}

function extendStroke(event) {
  if (!brush || !event.isPrimary) return;
  cursor.setLatLng(map.mouseEventToLatLng(event)).addTo(map);
  stroke?.addLatLng(map.mouseEventToLatLng(event));
}

async function finishStroke() {
  const finished = stroke;
  stroke = null;
  if (!finished) return;
  await brush.onStroke(finished.getLatLngs().map(toPoint), sizeInput.valueAsNumber);
  finished.remove();
}

function setBrush(newBrush) {
  brush = newBrush;
  cancelStroke();
  cursor.remove();
  getElement("brush-control").hidden = !brush;
  map.dragging[brush ? "disable" : "enable"]();
}

function initialize() {
  const listeners = { pointerdown: startStroke, pointermove: extendStroke, pointerup: finishStroke, pointercancel: cancelStroke };
  for (const [type, listener] of Object.entries(listeners)) map.getContainer().addEventListener(type, listener);
  sizeInput.oninput = () => setSize(sizeInput.value);
  setSize(sizeInput.value);
}

vasculum.brush = { initialize, setBrush, resizeBrush: (step) => setSize(sizeInput.valueAsNumber + step) };
