// What every page shares: loading data, building elements, and keeping the view in the URL.
"use strict";

const received = new Map();
const scripts = new Map();
let scriptsLoading = 0;

/** Each file in data/ calls this, with its JSON deflated and in base 64. */
function receive(name, packed) {
  received.set(name, unpack(packed));
}

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function loadScript(path) {
  if (!scripts.has(path)) {
    const script = h("script", { src: `${path}?${document.body.dataset.stamp}` });
    const loaded = new Promise((resolve, reject) => {
      script.onload = resolve;
      script.onerror = () => {
        scripts.delete(path); // The next choice tries again.
        reject(new Error(`${path} could not be loaded. Was the whole folder copied?`));
      };
    });
    countLoading(+1);
    scripts.set(
      path,
      loaded.finally(() => countLoading(-1)),
    );
    document.head.append(script);
  }
  return scripts.get(path);
}

function countLoading(more) {
  scriptsLoading += more;
  document.querySelector(".loading").hidden = !scriptsLoading;
  if (more > 0) document.querySelector(".failure").hidden = true;
}

async function load(name) {
  try {
    await loadScript(`data/${name}.js`);
    const data = await received.get(name)?.catch(() => null);
    if (!data) throw new Error(`data/${name}.js is cut off or damaged. Copy or build the site again.`);
    return data;
  } catch (error) {
    // `start` reports what fails at first. Later, a page from the disk is told of no unhandled error.
    const notice = fill(document.querySelector(".failure"), error.message, " Your choice is not shown.");
    notice.hidden = document.querySelector("main").hasAttribute("aria-busy");
    throw error;
  }
}

/** Make an element from "tag.class.class". Children that are strings stay text, whatever they hold. */
function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** The state of the page, kept after the # so that it survives any static host's redirects. */
const view = {
  parameters: new URLSearchParams(location.hash.slice(1)),
  get(name) {
    return this.parameters.get(name) ?? "";
  },
  set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value) this.parameters.set(name, value);
      else this.parameters.delete(name);
    }
    history.replaceState(history.state, "", `#${readable(this.parameters)}`);
  },
};

function readable(parameters) {
  return String(parameters).replaceAll("%2C", ",");
}

function linkTo(page, state) {
  const given = Object.entries(state).filter(([, value]) => value);
  return `${page}.html#${readable(new URLSearchParams(given))}`;
}

function formLink(form, column) {
  return h("a.form", { href: linkTo("form", { form, isa: column.target, cpu: column.key }) }, form);
}

/** Draw the page with `render(site)`, which returns its content. */
async function start(render) {
  const main = document.querySelector("main");
  for (const link of document.querySelectorAll("nav a")) {
    const page = (path) => path.replace(/(index)?(\.html)?$/, "");
    if (page(link.pathname) === page(location.pathname)) link.setAttribute("aria-current", "page");
  }
  addEventListener("hashchange", () => location.reload());
  try {
    const site = await load("site");
    site.columns.forEach((column, index) => {
      column.index = index;
      for (const one of column.histories) Object.assign(one, { column, runs: one.runs ?? column.runs });
    });
    fill(main, site.columns.length ? await render(site) : howToAddARun());
    keepPlace();
  } catch (error) {
    fill(main, h("p.notice", { role: "alert" }, error.message));
    console.error(error);
  } finally {
    main.removeAttribute("aria-busy");
  }
}

function howToAddARun() {
  return emptyState(
    "No runs yet",
    "Measure this CPU, or import a run from another, then build the site again.",
    "opbench sweep\nopbench import run.json\nopbench dashboard -o site",
  );
}

function emptyState(title, text, commands) {
  return h("section.card.empty", {}, h("h1", {}, title), h("p", {}, text), commands && codeBlock(commands));
}

function codeBlock(text) {
  const code = h("pre", { tabindex: 0 }, text);
  const button = h("button.copy", { type: "button", "aria-live": "polite", onclick: copy }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // Plain http has no clipboard, so leave the text ready for Ctrl-C.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
  }
  return h("div.code", {}, code, button);
}

function heading(title, subtitle) {
  return h("div.heading", {}, h("h1", {}, title), subtitle && h("p.muted", {}, subtitle));
}

function section(title, ...content) {
  return h("section.card", {}, h("h2", {}, title), content);
}

/** A labelled drop-down. `options` are [value, text] pairs. */
function select(label, options, chosen, onchange) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const control = h("select", { "aria-label": label, onchange: () => onchange(control.value) }, choices);
  return h("label.field", {}, h("span", {}, label), control);
}

/** `headings` are "Text", or "Text>" for a column of numbers. Each row is a list of cells' contents. */
function dataTable(headings, rows) {
  const kind = (index) => (headings[index].endsWith(">") ? ".number" : "");
  const head = headings.map((text, index) => h(`th${kind(index)}`, { scope: "col" }, text.replace(/>$/, "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, index) => h(`td${kind(index)}`, {}, cell)),
    ),
  );
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** A `dataTable` of the first items, with a button that shows more. */
function growingTable(headings, items, toRow, first) {
  const holder = h("div.growing");
  function show(shown) {
    holder.place = { save: () => shown, restore: show };
    const left = items.length - shown;
    const more = () => {
      show(shown + 200);
      holder.querySelector(`tbody tr:nth-child(${shown + 1}) a`)?.focus({ preventScroll: true });
    };
    const button =
      left > 0 && h("button.more", { type: "button", onclick: more }, `Show more (${count(left)} left)`);
    fill(holder, dataTable(headings, items.slice(0, shown).map(toRow)), button);
  }
  show(first);
  return holder;
}

function meter(share) {
  const bar = h("span.bar", {}, h("span", { style: `width: ${100 * share}%` }));
  return h("span.meter", {}, bar, h("span", {}, percent(share)));
}

function count(number, noun) {
  const text = number.toLocaleString("en");
  return noun ? `${text} ${noun}${number === 1 ? "" : "s"}` : text;
}

/** Rounded down, so that 100% means all. */
function percent(share) {
  return `${(Math.floor(share * 1000 + 1e-9) / 10).toFixed(1)}%`;
}

function runName(run) {
  const date = run.created ? `${run.created.slice(0, 10)} ${run.created.slice(11, 16)} UTC` : "undated";
  return `${run.name}${run.label ? ` “${run.label}”` : ""}, ${date}`;
}

/** Says what a column is, unless it is opbench's own measurement of real hardware. */
function badge(column) {
  if (column.emulated)
    return h("span.badge.warning", { title: "These figures say nothing about any CPU" }, "emulated");
  if (column.origin === "model") return h("span.badge", { title: "Predicted, not measured" }, "model");
  if (column.origin === "reference")
    return h("span.badge", { title: "Measured by another tool" }, "imported");
  return null;
}

/** Says so where the link's `name` is a CPU or a model other than the one that is shown. */
function staleNotice(name, shown, site, lack) {
  const key = view.get(name);
  if (!key || key === shown?.key) return null;
  const named = site.columns.find((column) => column.key === key);
  const text = named ? `${named.name}, which ${lack}` : `${key}, which is not on this site`;
  return h("p.notice", {}, `The link names ${text}. This is ${shown?.name ?? "every CPU"} instead.`);
}

function columnTitle(column) {
  return `${column.name} (${column.detail})${column.emulated ? ", emulated" : ""}`;
}
