// The view's state, which lives in the fragment of the page's address and nowhere else.

let listener = null;

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// An empty value removes its key. With `isReplacing`, no entry is added to the browser's history.
function updateAddress(changes, isReplacing = false) {
  const entries = Object.entries({ ...readAddress(), ...changes }).filter(([, value]) => value);
  const fragment = `#${new URLSearchParams(entries)}`;
  if (fragment === (location.hash || "#")) return;
  history[isReplacing ? "replaceState" : "pushState"](null, "", fragment);
  listener();
}

function watchAddress(onChange) {
  listener = onChange;
  window.addEventListener("popstate", onChange);
}

vasculum.address = { readAddress, updateAddress, watchAddress };
