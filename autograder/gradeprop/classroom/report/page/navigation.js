// From an address to its page. Going back finds a page as it was left.

const PAGES = new Map(
  Object.entries({
    "": classPage,
    exercise: exercisePage,
    check: checkPage,
    mistakes: mistakesPage,
    mistake: mistakePage,
    students: studentsPage,
    scores: scoresPage,
    student: studentPage,
    same: sameCodePage,
  }),
);
const SECTIONS = {
  exercise: "",
  check: "",
  mistake: "mistakes",
  scores: "students",
  student: "students",
};
const MISSING = {
  title: "Not in this report",
  body: h("p", {}, "It may be from before the last regrade."),
};

const main = document.querySelector("main");
// What the page on the screen has set up.
let shown = {};
// What is kept for each entry in the browser's history.
const visits = new Map();

function visit() {
  if (!history.state) history.replaceState(Math.random(), "");
  if (!visits.has(history.state)) visits.set(history.state, {});
  return visits.get(history.state);
}

function reveal(element) {
  element.scrollIntoView({ block: element.matches("section") ? "start" : "center" });
  element.focus({ preventScroll: true });
}

// What a student's page needs to lead back, and on to the next student.
function originOf(page) {
  if (page.kind === "student") return page.visit.origin;
  if (!page.table) return undefined;
  const order = [...new Set(listedRows().map(({ s }) => s))].filter((s) => s && !s.isAbsent);
  return { trail: page.trail, order, exerciseOf: page.exerciseOf };
}

function partsOf(hash) {
  try {
    return hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [hash];
  }
}

async function show() {
  main.ariaBusy = "true";
  const [kind, ...names] = partsOf(location.hash);
  const [left, kept] = [shown, visit()];
  if (left.visit) left.visit.scroll = scrollY;
  if (kind === "student") kept.origin ??= originOf(left);
  shown = { kind, visit: kept };
  const { title, tags, trail = [], aside, body } = (await PAGES.get(kind)?.(...names)) ?? MISSING;
  shown.trail = [...trail, [title, location.hash]];

  const crumbs = [["Class", "#/"], ...trail].map(([label, href]) => link(href, label));
  const heading =
    title &&
    h(
      "div.heading",
      {},
      h("div.way", {}, h("nav.trail", { ariaLabel: "Back" }, separated(crumbs, " › ")), aside),
      h("h1", {}, h("bdi", {}, title), tags),
    );
  main.replaceChildren(h(`div.${kind === "student" ? "of-student" : ""}`, {}, heading, body));
  left.table?.destroy();
  document.title = `${title ?? "Class report"} · ${report.title}`;
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.hash === address(SECTIONS[kind] ?? kind) ? "page" : null;
  }
  const start = kept.scroll === undefined && shown.startsAt && main.querySelector(shown.startsAt);
  main.focus({ preventScroll: true });
  if (start) reveal(start);
  else scrollTo(0, kept.scroll ?? 0);
  main.dataset.address = location.hash;
  main.ariaBusy = "false";
  // The benchmark reads this, which comes once the page is painted.
  requestAnimationFrame(() => setTimeout(() => performance.mark("shown")));
}

function showError(error) {
  main.replaceChildren(
    h(
      "p.note",
      {},
      `This page could not be shown: ${error}. Run regrade to write the report again.`,
    ),
  );
  console.error(error);
}

// One at a time, or a slow page could replace a later one.
let showing = Promise.resolve();
const showNext = () => (showing = showing.then(show).catch(showError));
history.scrollRestoration = "manual";
addEventListener("hashchange", showNext);
showNext();
