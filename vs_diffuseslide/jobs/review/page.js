"use strict";

// The source's stored size. Points are in its pixels, whatever size a picture is shown at.
const width = Number(document.body.dataset.width);
const height = Number(document.body.dataset.height);
const STEP_MS = 220;

function setUpPlayer(section) {
  const frames = [...section.querySelectorAll(".made img")];
  const step = section.querySelector(".step");
  const button = section.querySelector(".play");
  const worst = Number(step.defaultValue);
  let playing, way = 1;

  function show(index) {
    step.value = index;
    frames.forEach((frame, i) => (frame.style.visibility = i === index ? "visible" : "hidden"));
    section.querySelector(".showing").textContent = frames[index].alt + (index === worst ? ", the worst" : "");
  }
  function play(on, index = worst) {
    playing = on;
    button.textContent = on ? "Pause" : "Play";
    show(index);
  }

  button.onclick = () => play(!playing);
  step.oninput = () => play(false, step.valueAsNumber);
  play(!matchMedia("(prefers-reduced-motion)").matches);
  // Back and forth, since a jump to the start would hide a fault.
  setInterval(() => {
    if (!playing || frames.length < 2) return;
    if (!frames[step.valueAsNumber + way]) way = -way;
    show(step.valueAsNumber + way);
  }, STEP_MS);
}

function setUpTrack(section) {
  const pictures = [...section.querySelectorAll(".source")];
  const radius = section.querySelector(".radius");
  const entry = section.querySelector("textarea");
  const copy = section.querySelector(".copy");
  const points = new Map();

  function update() {
    for (const [picture, [x, y]] of points) {
      const point = picture.querySelector(".point");
      point.hidden = false;
      point.style.left = `${(100 * (x + 0.5)) / width}%`;
      point.style.top = `${(100 * (y + 0.5)) / height}%`;
      point.style.width = `${(200 * radius.value) / width}%`;
      point.style.height = `${(200 * radius.value) / height}%`;
    }
    if (points.size < pictures.length) return;
    const listed = pictures.map((picture) => `${picture.dataset.frame} = [${points.get(picture).join(", ")}]`);
    entry.value = `[[track]]\npoints = { ${listed.join(", ")} }\nradius = ${radius.value}\n`;
    copy.disabled = false;
    copy.textContent = "Copy";
  }

  const pixel = (share, size) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
  for (const picture of pictures) {
    // A click's coordinates are whole numbers, and a pointer's are not.
    picture.onpointerup = ({ button, clientX, clientY }) => {
      if (button) return;
      const box = picture.getBoundingClientRect();
      points.set(picture, [pixel((clientX - box.x) / box.width, width), pixel((clientY - box.y) / box.height, height)]);
      update();
    };
  }
  radius.oninput = update;
  copy.onclick = async () => {
    entry.select();
    try {
      await navigator.clipboard.writeText(entry.value);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected: copy it with the keyboard";
    }
  };
}

for (const section of document.querySelectorAll("section")) {
  setUpPlayer(section);
  setUpTrack(section);
  for (const box of section.querySelectorAll("[data-look]")) {
    box.onchange = () => section.classList.toggle(box.dataset.look, box.checked);
  }
}
