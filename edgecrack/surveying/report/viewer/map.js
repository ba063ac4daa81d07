// Draws the streets and sections on one canvas, which Leaflet pans and zooms. As layers of their
// own, a large network's lines would take many seconds to open.
"use strict";

function createMap(element, data, sections, onSelect) {
  const MARGIN = 0.3, STREET_PX = 4, REACH_PX = 14, FONT = "12px system-ui, sans-serif";
  const crs = L.CRS.EPSG3857;
  const streets = data.streets.map(([name, steps]) => ({ name, line: unpack(steps) }));
  const strays = data.strays.map(unpack);
  const placed = sections.filter(section => section.steps);
  for (const section of placed) section.line = unpack(section.steps);

  const map = L.map(element, { maxZoom: 21, zoomSnap: 0.25, scrollWheelZoom: false });
  // Until it is clicked, the map leaves the wheel to the page.
  map.on("focus click", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
  map.attributionControl.setPrefix("Leaflet");
  if (data.credit) map.attributionControl.addAttribution(data.credit);
  L.control.scale({ metric: !data.imperial, imperial: data.imperial }).addTo(map);
  const tiles = L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", {
    maxNativeZoom: 19, maxZoom: 21, attribution: "© OpenStreetMap contributors",
  });
  const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
  let legend = data.legend, shown = new Set(sections), selected = null, drawn = [], origin, named = [];

  fit(placed, 20);
  const overlay = L.svgOverlay(canvas, map.getBounds()).addTo(map);
  map.on("moveend resize", draw);
  map.on("click", event => { const section = sectionAt(event.latlng); if (section) onSelect(section); });
  map.on("mousemove", event => element.classList.toggle("over-section", !!sectionAt(event.latlng)));
  // Paper has another size, and must show all that the screen did.
  let onScreen;
  addEventListener("beforeprint", () => { onScreen = map.getBounds(); });
  matchMedia("print").addEventListener("change", () => {
    map.invalidateSize({ animate: false });
    if (onScreen) map.fitBounds(onScreen, { animate: false });
  });
  draw();

  // A line as pixels at zoom 0, with its bounds.
  function unpack(steps) {
    const points = [];
    for (let at = 0, x = 0, y = 0; at < steps.length; at += 2) {
      x += steps[at];
      y += steps[at + 1];
      points.push(crs.latLngToPoint({ lat: y / 1e6, lng: x / 1e6 }, 0));
    }
    return { points, bounds: L.bounds(points) };
  }

  function fit(chosen, maxZoom) {
    const { min, max } = L.bounds(chosen.flatMap(({ line }) => [line.bounds.min, line.bounds.max]));
    const corners = [crs.pointToLatLng(min, 0), crs.pointToLatLng(max, 0)];
    map.fitBounds(corners, { padding: [36, 36], maxZoom, animate: false });
  }

  function draw() {
    const zoom = map.getZoom(), scale = 2 ** zoom, view = map.getPixelBounds();
    const margin = view.getSize().multiplyBy(MARGIN).round();
    origin = view.min.subtract(margin);
    const end = view.max.add(margin), size = end.subtract(origin), ratio = Math.max(2, devicePixelRatio);
    overlay.setBounds(L.latLngBounds(map.unproject(origin), map.unproject(end)));
    canvas.width = size.x * ratio;
    canvas.height = size.y * ratio;
    pen.scale(ratio, ratio);
    pen.lineJoin = "round";
    const visible = L.bounds(origin.divideBy(scale), end.divideBy(scale));
    const inView = line => visible.intersects(line.bounds);
    const toPixels = line => thin(line.points.map(p => L.point(p.x * scale - origin.x, p.y * scale - origin.y)));
    const weight = Math.min(1, Math.max(0.3, (zoom - 10) / 7));

    const near = streets.filter(({ line }) => inView(line)).map(({ name, line }) => ({ name, path: toPixels(line) }));
    if (data.streetSymbol) stroke(near.map(({ path }) => path), data.streetSymbol, weight * STREET_PX / data.streetSymbol.width_px);
    if (data.straySymbol) stroke(strays.filter(inView).map(toPixels), data.straySymbol, 1);
    const symbols = data.legends[legend].symbols;
    drawn = placed.filter(section => shown.has(section) && inView(section.line)).map(section => {
      const symbol = symbols[section.symbols[legend]], path = toPixels(section.line);
      // A survey's line is where the lane lies. A map's is the road's centre, which two directions share.
      return { section, symbol, path: data.streets.length ? offset(path, weight * (symbol.width_px / 2 + 1)) : path };
    });
    const chosen = drawn.find(({ section }) => section === selected);
    for (const symbol of [...symbols].reverse()) {
      stroke(drawn.filter(each => each.symbol === symbol).map(({ path }) => path), symbol, weight);
    }
    if (chosen) {
      for (const [colour, more] of [["#111", 8], ["#fff", 4]]) stroke([chosen.path], { colour, width_px: weight * chosen.symbol.width_px + more }, 1, "square");
      stroke([chosen.path], chosen.symbol, weight);
    }
    for (const { path, symbol } of drawn) drawArrow(path, symbol, weight);
    named = zoom < 13 ? [] : drawNames(near, L.bounds(margin, size.subtract(margin)), 10 + 8 * weight);
  }

  // Leaves out the points within a pixel of the one before.
  function thin(path) {
    const kept = [path[0]];
    for (const point of path.slice(1, -1)) if (point.distanceTo(kept[kept.length - 1]) > 1) kept.push(point);
    return [...kept, path[path.length - 1]];
  }

  function heading(from, to) {
    return to.subtract(from).divideBy(to.distanceTo(from) || 1);
  }

  // Moves a path to the right of its direction of travel.
  function offset(path, pixels) {
    return path.map((point, at) => {
      const ahead = heading(path[at - 1] || point, point).add(heading(point, path[at + 1] || point));
      const squared = ahead.x ** 2 + ahead.y ** 2, isEnd = at === 0 || at === path.length - 1;
      return point.add(L.point(-ahead.y, ahead.x).multiplyBy(pixels * (isEnd ? 1 : 2 / Math.max(squared, 1))));
    });
  }

  function stroke(paths, symbol, weight, cap = "butt") {
    Object.assign(pen, { strokeStyle: symbol.colour, lineWidth: symbol.width_px * weight, lineCap: cap });
    pen.setLineDash(symbol.dashed ? [5, 3] : []);
    for (const path of paths) {
      pen.beginPath();
      for (const { x, y } of path) pen.lineTo(x, y);
      pen.stroke();
    }
  }

  // A notch across each section's end shows where it ends, and points the way that it was driven.
  function drawArrow(path, symbol, weight) {
    const tip = path[path.length - 1];
    if (tip.distanceTo(path[0]) < 22) return;
    const back = heading(tip, path[path.length - 2]).multiplyBy(weight * symbol.width_px / 2 + 0.5);
    const side = L.point(-back.y, back.x), base = tip.add(back.multiplyBy(1.6));
    stroke([[base.add(side), tip.add(back.multiplyBy(0.3)), base.subtract(side)]], { colour: "#fff", width_px: 1.6 }, 1);
  }

  // Writes each name beside the longest straight run of its street, unless another name is in the way.
  function drawNames(near, screen, asidePx) {
    Object.assign(pen, { font: FONT, textAlign: "center", textBaseline: "middle", fillStyle: "#333", strokeStyle: "#f7f7f4", lineWidth: 3 });
    pen.setLineDash([]);
    const runs = [], written = [];
    for (const { name, path } of near) {
      const corners = name ? L.LineUtil.simplify(path, 5) : [];
      for (let at = 1; at < corners.length; at++) {
        const ends = L.LineUtil.clipSegment(corners[at - 1], corners[at], screen);
        if (ends && ends[0].distanceTo(ends[1]) > 40) runs.push({ name, ends, length: ends[0].distanceTo(ends[1]) });
      }
    }
    for (const { name, ends, length } of runs.sort((a, b) => b.length - a.length).slice(0, 2000)) {
      const width = pen.measureText(name).width, [left, right] = ends.sort((a, b) => a.x - b.x);
      if (width > length + 20) continue;
      const along = heading(left, right), reach = along.multiplyBy(width / 2);
      for (const share of [0.5, 0.25, 0.75]) {
        const middle = left.add(along.multiplyBy(share * length)).add(L.point(along.y, -along.x).multiplyBy(asidePx));
        const box = L.bounds([middle.add(reach), middle.subtract(reach)]);
        const padded = L.bounds(box.min.subtract([8, 8]), box.max.add([8, 8]));
        const crosses = drawn.length < 2000 && drawn.some(({ path }) => touches(path, middle, reach));
        const isTaken = other => other.box.intersects(padded) || (other.name === name && other.middle.distanceTo(middle) < 300);
        if ((crosses && share !== 0.75) || written.some(isTaken)) continue;
        written.push({ name, middle, box: padded });
        pen.save();
        pen.translate(middle.x, middle.y);
        pen.rotate(Math.atan2(along.y, along.x));
        pen.strokeText(name, 0, 0);
        pen.fillText(name, 0, 0);
        pen.restore();
        break;
      }
    }
    return written.map(({ name }) => name);
  }

  function touches(path, middle, reach) {
    return [-1, -0.66, -0.33, 0, 0.33, 0.66, 1].some(share => distanceTo(path, middle.add(reach.multiplyBy(share))) < 8);
  }

  function distanceTo(path, point) {
    let least = Infinity;
    for (let at = 1; at < path.length; at++) least = Math.min(least, L.LineUtil.pointToSegmentDistance(point, path[at - 1], path[at]));
    return least;
  }

  function sectionAt(latlng) {
    const point = map.project(latlng).subtract(origin);
    let found = null, least = REACH_PX;
    for (const { section, path } of drawn) {
      const distance = distanceTo(path, point);
      if (distance < least) [found, least] = [section, distance];
    }
    return found;
  }

  return {
    leaflet: map,
    names: () => named,
    // Where the middle of a section is drawn, from the map's top left corner.
    pointOf(section) {
      const { path } = drawn.find(each => each.section === section), at = path.length >> 1;
      return path[at - 1].add(path[at]).divideBy(2).add(origin).subtract(map.getPixelBounds().min);
    },
    colourBy(index) { legend = index; draw(); },
    show(chosen) { shown = new Set(chosen); draw(); },
    showBackground(wanted) { wanted ? tiles.addTo(map) : tiles.remove(); },
    select(section, travels) {
      selected = section;
      if (travels && section.line) fit([section], Math.max(map.getZoom(), 16.5));
      draw();
    },
  };
}
