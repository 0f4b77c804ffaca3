// DOM helpers. Users' text reaches the page only through textContent and attributes, never as HTML.

const getElement = (id) => document.getElementById(id);

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const createSwatch = (color) => createElement("i", { className: "swatch", style: `background:${color}` });

const getFileUrl = (path) => path.split("/").map(encodeURIComponent).join("/");

// Shows `text` in the viewer if that is open, and otherwise in the overview. "" hides it.
function showError(text) {
  const id = getElement("viewer").open ? "viewer-error" : "page-error";
  Object.assign(getElement(id), { textContent: text, hidden: !text });
}

vasculum.dom = { getElement, createElement, createSvgElement, createSwatch, getFileUrl, showError };
