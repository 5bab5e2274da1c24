// The episode player. Names from the data only ever become text nodes.
const ARROWS = { up: [0, -1], down: [0, 1], left: [-1, 0], right: [1, 0] };
const COLOURS = ["#cc79a7", "#0b3c8c", "#d55e00", "#009e73", "#e69f00", "#56b4e9", "#000000"];
const WIDTH = 640;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function arrow(pen, x, y, size, [dx, dy]) {
  const at = (along, across) => [x + size * (along * dx - across * dy), y + size * (along * dy + across * dx)];
  const outline = [[-.36, -.05], [.06, -.05], [.06, -.19], [.38, 0], [.06, .19], [.06, .05], [-.36, .05]];
  outline.forEach(point => pen.lineTo(...at(...point)));
  pen.closePath();
}

// The first class means that nothing is there. Numbers are a heat map over `range`.
function overlay(pen, labels, film, range, pictured) {
  const border = pictured ? film.board.border ?? 0 : 0, turned = film.board.transposed;
  const [rows, columns] = turned ? [film.grid[1], film.grid[0]] : film.grid;
  const wide = pen.canvas.width / (columns + 2 * border), high = pen.canvas.height / (rows + 2 * border);
  labels.forEach((line, i) => line.forEach((label, j) => {
    const x = ((turned ? i : j) + border + .5) * wide, y = ((turned ? j : i) + border + .5) * high;
    const size = Math.min(wide, high), way = ARROWS[film.classes?.[label]];
    pen.strokeStyle = "#fff";
    pen.lineWidth = size / 16;
    if (!pictured) pen.strokeRect(x - wide / 2, y - high / 2, wide, high);
    if (label === null || (film.classes && label === 0)) return;
    pen.beginPath();
    if (!film.classes) {
      const share = Math.max(0, Math.min(1, (label - range[0]) / (range[1] - range[0] || 1)));
      pen.fillStyle = `rgba(11, 60, 140, ${.85 * share})`;
      return pen.fillRect(x - wide / 2, y - high / 2, wide, high);
    }
    way ? arrow(pen, x, y, size, way) : pen.arc(x, y, size / 6, 0, 2 * Math.PI);
    pen.fillStyle = COLOURS[way ? 1 : label % COLOURS.length];
    pen.stroke();
    pen.fill();
  }));
}

function start(player) {
  const film = JSON.parse(player.querySelector("script").textContent);
  const [play, episode, site, step, tick] = ["play", "episode", "site", "step", "tick"].map(
    name => player.querySelector(`[name=${name}]`));
  const images = film.pictures.map(src => Object.assign(new Image(), { src }));
  const known = (film.reels[0].truth ?? []).flat(2).filter(x => x !== null);
  const range = [Math.min, Math.max].map(pick => known.reduce((a, b) => pick(a, b), known[0]));
  const named = label => label === null ? "no label" : film.classes?.[label] ?? [label].flat().join(", ");
  const episodes = Math.min(...film.reels.map(reel => reel.seeds.length));
  film.reels[0].seeds.slice(0, episodes).forEach(seed => add(episode, "option", `seed ${seed}`));
  film.sites.forEach(name => add(site, "option", name));
  site.parentNode.hidden = !film.sites.length;
  const legend = player.querySelector(".legend");
  if (film.concept) add(legend, "span", `Concept: ${film.concept}`);
  if (film.grid && !film.classes) add(legend, "span", `: clear at ${range[0]}, dark at ${range[1]}`);
  if (film.grid) film.classes?.forEach((name, i) => {
    if (!i || ARROWS[name]) return;
    add(legend, "i").style.background = COLOURS[i % COLOURS.length];
    add(legend, "span", name);
  });

  function board(parent, image, labels, caption) {
    const figure = add(parent, "figure"), canvas = add(figure, "canvas"), pen = canvas.getContext("2d");
    const shape = image ? image.height / image.width : (film.grid[0] / film.grid[1]) ** (film.board.transposed ? -1 : 1);
    Object.assign(canvas, { width: WIDTH, height: Math.round(WIDTH * shape) });
    pen.imageSmoothingEnabled = false;
    pen.fillStyle = "#ecebe6";
    image ? pen.drawImage(image, 0, 0, canvas.width, canvas.height) : pen.fillRect(0, 0, canvas.width, canvas.height);
    if (labels) overlay(pen, labels, film, range, Boolean(image));
    add(figure, "figcaption", caption);
  }

  function facts(parent, reel, row, decoded) {
    const box = add(parent, "div", "", "facts");
    if (decoded !== undefined && !film.grid) {
      add(box, "div", `Decoded: ${named(decoded)}`).style.fontWeight = 700;
      add(box, "div", `Truth: ${named(reel.truth[row])}`);
    }
    reel.policy?.[row].slice(0, 24).forEach((value, action) => {
      const taken = film.chances && action + film.firstAction === reel.actions[row];
      const bar = add(box, "div", "", taken ? "bar taken" : "bar");
      add(bar, "span", film.actions[action] ?? `action ${action + film.firstAction}`);
      add(bar, "i").style.width = film.chances ? `${100 * value}%` : 0;
      add(bar, "span", value?.toFixed(2));
    });
    if (!reel.policy || !film.chances) add(box, "div", `Action: ${[reel.actions[row]].flat().join(", ")}`);
    if (reel.value) add(box, "div", `Value head: ${reel.value[row]}`);
    add(box, "div", `Reward: ${reel.rewards[row]}`);
    add(box, "div", `Episode's return: ${reel.returns[episode.selectedIndex]}`);
  }

  function draw() {
    const chosen = episode.selectedIndex, stage = player.querySelector(".reels");
    const ticks = film.reels[0].decoded[site.selectedIndex]?.length ?? 1;
    step.max = Math.max(...film.reels.map(reel => reel.starts[chosen + 1] - reel.starts[chosen])) - 1;
    tick.max = ticks - 1;
    tick.parentNode.hidden = ticks < 2;
    for (const slider of [step, tick]) slider.previousElementSibling.value = slider.value;
    stage.replaceChildren();
    for (const reel of film.reels) {
      const wanted = reel.starts[chosen] + step.valueAsNumber, row = Math.min(wanted, reel.starts[chosen + 1] - 1);
      if (row < reel.starts[chosen]) continue;
      const image = reel.frames && images[reel.frames[row]], box = add(stage, "div", "", "reel");
      const decoded = reel.decoded[site.selectedIndex]?.[tick.valueAsNumber]?.[row];
      add(box, "h3", reel.name + (wanted > row ? " (last step)" : ""));
      if (film.grid && decoded) {
        board(box, image, decoded, `Decoded from ${site.value}`);
        board(box, image, reel.truth[row], "Truth");
      } else if (image) board(box, image, null, "");
      facts(box, reel, row, decoded);
    }
  }

  let timer = null;
  const move = (slider, by) => { slider.value = slider.valueAsNumber + by; };
  const turn = by => { episode.selectedIndex = (episode.selectedIndex + by + episodes) % episodes; step.value = 0; };
  function toggle() {
    if (!timer && step.value === step.max) step.value = 0;
    timer = timer ? clearInterval(timer) : setInterval(() => {
      step.value === step.max ? toggle() : move(step, 1);
      draw();
    }, 250);
    play.textContent = timer ? "Pause" : "Play";
  }
  const keys = {
    ArrowLeft: () => move(step, -1), ArrowRight: () => move(step, 1), ArrowUp: () => move(tick, 1),
    ArrowDown: () => move(tick, -1), n: () => turn(1), p: () => turn(-1), " ": toggle,
  };
  player.addEventListener("keydown", event => {
    const action = keys[event.key] ?? keys[event.key.toLowerCase()];
    if (!action || event.target.tagName === "SELECT" || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    action();
    draw();
  });
  play.addEventListener("click", toggle);
  episode.addEventListener("input", () => turn(0));
  player.addEventListener("input", draw);
  tick.value = tick.max;
  Promise.all(images.map(image => image.complete || new Promise(done => { image.onload = done; }))).then(draw);
}
