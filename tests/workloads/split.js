// Known answers: node split.js MODE SECONDS. It starts when its input ends.
const fs = require("fs");
let sink = 1;

function mix(value) {
  for (let round = 0; round < 20; round++) value = Math.imul(value ^ (value >>> 15), 0x2c1b3c6d) + round | 0; // the hot line
  return value;
}

function spent() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

class Index {
  hashBlock(end) {
    while (spent() < end) for (let i = 0; i < 3000; i++) sink = mix(sink);
  }
}

function parseLine(end) {
  while (spent() < end) for (let i = 0; i < 3000; i++) sink = mix(sink);
}

function checksum(end) {
  while (spent() < end) for (let i = 0; i < 3000; i++) sink = mix(sink);
}

function indexFile() { new Index().hashBlock(spent() + 60); }
function loadConfig() { parseLine(spent() + 30); }
function verify() { checksum(spent() + 10); }

// Young closures, which take each other's places, and types that keep changing.
function first(turn) {
  for (let i = 0; i < 200; i++) {
    const alpha = (value) => new Array(200).fill(value).map((each) => each + turn).length;
    sink = alpha(turn % 50 ? i : turn % 100 ? i / 3 : "x");
  }
}

function second(turn) {
  for (let i = 0; i < 200; i++) {
    const omega = (value) => JSON.stringify(new Array(50).fill({ value })).replace(/\d+/g, "n").length;
    sink = omega(turn % 50 ? i : [i]);
  }
}

// Code that is made, optimised and freed.
function made(name, turn) {
  gc();
  return new Function(`return function ${name}() { let v = ${turn}; for (let i = 0; i < 3e8; i++) v = v * 31 + i | 0; return v }`)();
}
function third(turn) { sink = made("gamma", turn)(); }
function fourth(turn) { sink = made("delta", turn)(); }

function nap(milliseconds) { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds); }

function main(mode, seconds) {
  fs.writeSync(1, "ready\n");
  fs.readFileSync(0);
  for (let turn = 0, end = Date.now() + 1000 * seconds; Date.now() < end; turn++) {
    if (mode === "split") indexFile(), loadConfig(), verify();
    else if (mode === "garbage") first(turn), second(turn);
    else if (mode === "unload") third(turn), fourth(turn);
    else nap(50);
  }
  // The last samples are read while the process still exists.
  nap(300);
}

main(process.argv[2], process.argv[3]);
