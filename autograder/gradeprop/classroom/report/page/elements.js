// Making elements, and writing numbers. A string given to `h` always becomes text.

function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
const link = (href, ...children) => h("a", { href }, ...children);
const quiet = (...children) => h("span.quiet", {}, ...children);
const tag = (text, kind = "") => h(`span.tag.${kind}`, {}, text);
const section = (title, ...children) => h("section", {}, h("h2", {}, title), ...children);
const button = (text, onclick) => h("button", { type: "button", onclick }, text);
const separated = (items, between) => items.flatMap((item, n) => (n ? [between, item] : [item]));

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const points = (value) => (value === null ? "–" : String(Number(value.toFixed(2))));
const signed = (value) => (value ? `${value < 0 ? "−" : "+"}${points(Math.abs(value))}` : "0");
const percent = (part, whole) => `${Math.round((100 * part) / (whole || 1))}%`;
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function figures(...pairs) {
  const figure = ([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl.figures", {}, pairs.filter(Boolean).map(figure));
}

// Closed whenever a page is shown, so that a screen can be turned to a student.
function concealed(label, text) {
  return h("details.secret", {}, h("summary", {}, label), h("pre", {}, text));
}

function copyButton(label, getText) {
  const element = button(label, async () => {
    try {
      await navigator.clipboard.writeText(getText());
      element.textContent = "Copied";
      setTimeout(() => (element.textContent = label), 2000);
    } catch {
      prompt("The browser would not copy it. Copy it from here:", getText());
    }
  });
  return element;
}

// A long list, a few items at a time. `make` may be asynchronous.
async function inPortions(container, items, size, make) {
  let shown = 0;
  const more = button("", showMore);
  async function showMore() {
    const next = items.slice(shown, (shown += size));
    container.append(...(await Promise.all(next.map(make))));
    more.textContent = `Show more (${items.length - shown} left)`;
    more.hidden = shown >= items.length;
  }
  await showMore();
  return [container, more];
}
