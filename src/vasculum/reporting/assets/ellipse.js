// An ellipse with a handle on each side and one in its center, which adjusts the disc or the cup.

const { toLatLng, toPoint } = vasculum.viewport;

const VERTEX_COUNT = 72;
const HANDLE_SIZE = matchMedia("(pointer: coarse)").matches ? 24 : 14;

const shapes = new L.LayerGroup().addTo(vasculum.viewer.viewport.map);

// A box is [left, top, right, bottom] in the image's pixels.
const getCenter = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];
const centerBox = (box, point) => box.map((value, side) => value + point[side % 2] - getCenter(box)[side % 2]);

function traceEllipse(box) {
  const [x, y] = getCenter(box);
  const angles = Array.from({ length: VERTEX_COUNT }, (_, index) => (2 * Math.PI * index) / VERTEX_COUNT);
  return angles.map((angle) => toLatLng([x + (box[2] - x) * Math.cos(angle), y + (box[3] - y) * Math.sin(angle)]));
}

// Without a `box`, it only removes the previous ellipse.
function showEllipse(box, onChange) {
  shapes.clearLayers();
  if (!box) return;
  const outline = new L.Polygon(traceEllipse(box), { color: "#fff", weight: 1, fill: false, interactive: false }).addTo(shapes);
  const center = getCenter(box);
  const handles = [
    { name: "center", position: center, getBox: (point) => centerBox(box, point) },
    ...["left", "top", "right", "bottom"].map((name, side) => (
      { name, position: center.with(side % 2, box[side]), getBox: (point) => box.with(side, point[side % 2]) }
    )),
  ];
  for (const { name, position, getBox } of handles) {
    const icon = new L.DivIcon({ className: `handle handle-${name}`, iconSize: [HANDLE_SIZE, HANDLE_SIZE] });
    const marker = new L.Marker(toLatLng(position), { icon, draggable: true, keyboard: false }).addTo(shapes);
    marker.on("drag", () => outline.setLatLngs(traceEllipse(getBox(toPoint(marker.getLatLng())))));
    marker.on("dragend", () => onChange(getBox(toPoint(marker.getLatLng()))));
  }
}

vasculum.ellipse = { centerBox, showEllipse };
