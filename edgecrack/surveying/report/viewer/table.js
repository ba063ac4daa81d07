// The table of sections, its filters, and the details of the one that is selected.
// Names from files only ever become text nodes, never markup.
"use strict";

window.viewer = (() => {
  const PAGE = 50, PRINTED = 500;
  const byId = id => document.getElementById(id);
  if (!byId("sections")) return null;
  const data = JSON.parse(byId("data").textContent), { columns, legends } = data;
  const sections = data.entries.map(([title, steps, symbols, values, pictures]) => ({ title, steps, symbols, values, pictures }));
  const listed = columns.map((column, at) => ({ ...column, at })).filter(column => column.in_table);
  const collator = new Intl.Collator(undefined, { numeric: true });
  const formats = columns.map(({ digits, signed }) => new Intl.NumberFormat("en", {
    minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: signed ? "exceptZero" : "auto",
  }));
  const map = byId("map") && createMap(byId("map"), data, sections, section => select(section, false));
  let order = { column: listed[0], sign: 1 }, matching = sections, limit = PAGE, selected = null;

  function make(tag, properties = {}, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  function strokeOf(symbol) {
    const stroke = make("i", { className: symbol.dashed ? "stroke dashed" : "stroke" });
    stroke.style.cssText = `--c: ${symbol.colour}; height: ${symbol.width_px}px`;
    return stroke;
  }

  function contentOf(section, at) {
    const value = section.values[at], { legend } = columns[at];
    if (value === null) return [];
    const text = typeof value === "number" ? formats[at].format(value) : value;
    return legend === null ? [text] : [strokeOf(legends[legend].symbols[section.symbols[legend]]), text];
  }

  function isText(column) {
    return column.text ??= sections.some(section => typeof section.values[column.at] === "string");
  }

  function drawHead() {
    byId("sections").tHead.append(make("tr", {}, ...listed.map(column => {
      const button = make("button", {}, make("span", {}, column.label), make("small", {}, column.unit || "\u00a0"));
      button.onclick = () => {
        const first = isText(column) || ["rank", "start_m", "end_m"].includes(column.key) ? 1 : -1;
        order = { column, sign: order.column === column ? -order.sign : first };
        drawRows();
      };
      return column.head = make("th", { className: isText(column) ? "text" : "", scope: "col" }, button);
    })));
  }

  // Ratings sort by their severity, and empty cells come last either way.
  function compare(a, b) {
    const { column: { at, legend }, sign } = order, x = a.values[at], y = b.values[at];
    if (x === null || y === null) return (x === null) - (y === null);
    if (legend !== null) return sign * (a.symbols[legend] - b.symbols[legend]);
    return sign * (typeof x === "number" ? x - y : collator.compare(x, y));
  }

  function drawRows() {
    for (const column of listed) {
      column.head.ariaSort = column === order.column ? (order.sign > 0 ? "ascending" : "descending") : null;
    }
    const rows = [...matching].sort(compare).slice(0, limit).map(section => {
      const cells = listed.map(column => {
        const isLong = isText(column) && String(section.values[column.at]).length > 18;
        return make("td", { className: isLong ? "text long" : isText(column) ? "text" : "" }, ...contentOf(section, column.at));
      });
      const row = make("tr", { tabIndex: 0, ariaCurrent: section === selected ? "true" : null }, ...cells);
      row.onclick = () => select(section, true);
      row.onkeydown = event => event.key === "Enter" && select(section, true);
      return row;
    });
    byId("sections").tBodies[0].replaceChildren(...rows);
    const [shown, all] = [rows.length, matching.length].map(count => count.toLocaleString("en"));
    byId("count").textContent = `${shown === all ? all : `The first ${shown} of ${all}`} section${all === "1" ? "" : "s"}.`;
    // A printout has no controls, and would pass the hidden sections off as not driven.
    const wanted = [byId("find").value.trim(), ...[...byId("filters").querySelectorAll("select")].map(choice => choice.value && choice.selectedOptions[0].text)].filter(Boolean);
    for (const note of document.querySelectorAll(".filtered")) {
      note.hidden = !wanted.length;
      note.textContent = `Only the sections that match are shown: ${wanted.join(", ")}.`;
    }
    byId("more").hidden = shown === all;
  }

  const filters = listed.filter(column => column.legend !== null).map(({ label, legend }) => {
    const present = new Set(sections.map(section => section.symbols[legend]));
    const options = legends[legend].symbols.map((symbol, at) => new Option(symbol.label, at)).filter((_, at) => present.has(at));
    const choice = make("select", { onchange: filter }, new Option("all", ""), ...options);
    byId("filters").append(make("label", {}, `${label} `, choice));
    return section => choice.value === "" || section.symbols[legend] === Number(choice.value);
  });

  function plain(text) {
    return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  }

  function filter() {
    const wanted = plain(byId("find").value.trim());
    const mentions = section => (section.words ??= plain([section.title, ...section.values.filter(value => typeof value === "string")].join("\n"))).includes(wanted);
    matching = sections.filter(section => filters.every(passes => passes(section)) && (!wanted || mentions(section)));
    limit = PAGE;
    drawRows();
    map?.show(matching);
  }

  function select(section, isFromTable) {
    selected = section;
    const details = byId("details");
    details.hidden = false;
    details.querySelector("h3").textContent = section.title;
    details.querySelector("dl").replaceChildren(...columns.flatMap(({ key, label, unit }, at) => {
      if (section.values[at] === null || ["road", "bound", "start_m", "end_m"].includes(key)) return [];
      return make("div", {}, make("dt", {}, label), make("dd", { className: unit ? "whole" : "" }, ...contentOf(section, at), unit === "%" ? unit : ` ${unit}`));
    }));
    drawPictures();
    drawRows();
    map?.select(section, isFromTable);
    details.focus({ preventScroll: true });
    (isFromTable ? details : details.querySelector("dl")).scrollIntoView({ block: isFromTable ? "start" : "nearest" });
  }

  function drawPictures() {
    const details = byId("details"), hasPlain = selected.pictures.some(([, , plainView]) => plainView);
    details.querySelector(".views").hidden = !selected.pictures.length;
    byId("draw-cracks").disabled = !hasPlain;
    details.querySelector(".pictures").replaceChildren(...selected.pictures.map(([caption, drawn, plainView]) => {
      const file = byId("draw-cracks").checked ? drawn : plainView ?? drawn;
      const image = make("img", { alt: `${selected.title}, from above`, src: file });
      image.onerror = () => image.parentElement.replaceWith(`${file} is missing. Keep the folder top-views beside this report, and unzip both.`);
      return make("figure", {}, make("figcaption", {}, caption), make("a", { href: file, target: "_blank" }, image));
    }));
  }

  // The thin symbols are for sections without a result, and are listed only if there are any.
  function drawLegend() {
    const { title, symbols } = legends[byId("colour-by").selectedIndex];
    const present = new Set(sections.map(section => section.symbols[byId("colour-by").selectedIndex]));
    const keys = symbols.filter((symbol, at) => (symbol.width_px > 3 || present.has(at)) && symbol.label !== data.streetSymbol?.label);
    const all = [...keys, data.streetSymbol, data.straySymbol].filter(Boolean);
    byId("legend").replaceChildren(make("b", { className: "key" }, title), ...all.map(symbol => make("span", { className: "key" }, strokeOf(symbol), symbol.label)));
  }

  if (map) {
    byId("colour-by").append(...legends.map(({ title }, at) => new Option(title, at, false, at === data.legend)));
    byId("colour-by").onchange = event => { map.colourBy(event.target.selectedIndex); drawLegend(); };
    byId("background").onchange = event => map.showBackground(event.target.checked);
    drawLegend();
  }
  byId("find").oninput = filter;
  byId("draw-cracks").onchange = drawPictures;
  byId("more").onclick = () => { limit *= 4; drawRows(); };
  addEventListener("beforeprint", () => { limit = Math.max(limit, PRINTED); drawRows(); });
  drawHead();
  drawRows();
  return { map, sections };
})();
