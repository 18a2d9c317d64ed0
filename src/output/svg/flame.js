"use strict";
const part = id => document.getElementById(id);
// In depth-first order. Positions and widths are percentages of the whole.
const frames = [...part("frames").children].map(node => ({
  node,
  name: node.querySelector("text").textContent,
  x: parseFloat(node.getAttribute("x")),
  y: parseFloat(node.getAttribute("y")),
  width: parseFloat(node.getAttribute("width")),
}));
const holds = (outer, inner) => {
  const middle = inner.x + inner.width / 2;
  return inner.y >= outer.y && outer.x <= middle && middle < outer.x + outer.width;
};

function zoom(target) {
  for (const frame of frames) {
    const inside = holds(target, frame), above = !inside && holds(frame, target);
    frame.node.setAttribute("display", inside || above ? "inline" : "none");
    frame.node.setAttribute("x", (inside ? 100 * (frame.x - target.x) / target.width : 0) + "%");
    frame.node.setAttribute("width", (inside ? 100 * frame.width / target.width : 100) + "%");
    frame.node.classList.toggle("above", above);
  }
  part("reset").setAttribute("display", target === frames[0] ? "none" : "inline");
}

function search(text) {
  const wanted = text.trim().toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(text.trim(), "i");
  } catch {
    // Names such as operator() are searched for as they are.
  }
  let share = 0, outermost = null;
  for (const frame of frames) {
    const matches = wanted !== "" && (frame.name.toLowerCase().includes(wanted) || !!pattern?.test(frame.name));
    frame.node.classList.toggle("match", matches);
    if (matches && !(outermost && holds(outermost, frame))) {
      share += frame.width;
      outermost = frame;
    }
  }
  part("matched").textContent = wanted && `Matched: ${share.toFixed(2)}%`;
}

for (const frame of frames) {
  frame.node.addEventListener("click", () => zoom(frame));
  frame.node.addEventListener("mouseover", () => {
    part("details").textContent = frame.node.querySelector("title").textContent;
  });
}
part("reset").addEventListener("click", () => zoom(frames[0]));
part("search").addEventListener("input", event => search(event.target.value));
window.addEventListener("keydown", event => {
  if (event.key === "Escape") {
    search(part("search").value = "");
    zoom(frames[0]);
  } else if (event.key === "/" && event.target !== part("search")) {
    event.preventDefault();
    part("search").focus();
  }
});
